"""What a report says about recordings, and about what the eval paid."""

from collections.abc import Iterator
from datetime import datetime

from tracegrade._shared.formatting import counted, money
from tracegrade_scorers.gate.report_fields import CassetteMiss, ReportData

_MISSES_SHOWN = 3
_ASKER = {
    "chat": "the agent's request",
    "embeddings": "a request for embeddings",
    "service": "a request to the provider",
    "judge": "the judge's request",
    "simulated_user": "the simulated user's request",
}


def miss_sentence(miss: CassetteMiss) -> str:
    lead = f"no recording fits {_ASKER[miss['purpose']]}"
    if miss["place"] is None:
        return f"{lead}: {miss['cause']}"
    recorded, sent = ("nothing" if text is None else f'"{text}"' for text in (miss["recorded"], miss["sent"]))
    return f"{lead}. At {miss['place']}, the nearest one has {recorded}, and the request has {sent}"


def miss_notes(misses: list[CassetteMiss]) -> Iterator[str]:
    """One change to a prompt makes the same miss in many cases, and that is said once."""
    alike: dict[str, list[CassetteMiss]] = {}
    for miss in misses:
        alike.setdefault(miss_sentence(miss), []).append(miss)
    for sentence, (first, *others) in sorted(alike.items(), key=lambda item: -len(item[1]))[:_MISSES_SHOWN]:
        where = f"In {first['case']}, iteration {first['iteration']}" if first["case"] else "Outside every run"
        more = f" (and {counted(len(others), 'more case')})" if others else ""
        yield f"{where}{more}, {sentence}."
    if misses:
        yield "To record what is missing, run the same command without --offline."


def spend_rows(report: ReportData) -> Iterator[tuple[str, str]]:
    spend, use = report.get("spend"), report.get("cassettes")
    if not (spend and use):
        return
    calls = f"{counted(spend['live_calls'], 'live call')}, and {spend['replayed_calls']:,} from recordings"
    yield "Paid", f"{money(spend['usd'])} for {calls}"
    if use["oldest"] and use["newest"]:
        newest, oldest = (_age(date, report["started_at"]) for date in (use["newest"], use["oldest"]))
        yield "Age", f"{oldest if newest == oldest else f'from {newest} to {oldest}'}; first on {use['oldest'][:10]}"
    if use["pruned"]:
        yield "Pruned", counted(use["pruned"], "recording")
    if use["unused"]:
        yield "Not used", f"{counted(use['unused'], 'recording')}, which --prune would delete"


def _age(recorded_at: str, now: str) -> str:
    days = (datetime.fromisoformat(now) - datetime.fromisoformat(recorded_at)).days
    return counted(days, "day") if days > 0 else "less than a day"

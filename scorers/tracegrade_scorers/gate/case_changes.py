"""Which cases changed from one finished report to another."""

from collections.abc import Iterator
from typing import Literal

from typing_extensions import TypedDict

from tracegrade_scorers.gate.finished_reports import FinishedCase, FinishedReport
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE
from tracegrade_scorers.statistics.formulas import chance_of_fall

ChangeKind = Literal["worse", "better", "edited", "added", "removed"]
_ORDER = ("worse", "better", "edited", "added", "removed")


class Successes(TypedDict):
    successes: int
    runs: int


class ChangedCase(TypedDict):
    """`significant` is about this case alone. `reason` and `trace_id` are of its commonest failure afterwards."""

    id: str
    change: ChangeKind
    before: Successes | None
    after: Successes | None
    significant: bool | None
    reason: str | None
    trace_id: str | None


class CaseChanges(TypedDict):
    changed: list[ChangedCase]
    unchanged: int
    not_compared: int  # one of the evals ran only a part of the suite, and left these out


def case_changes(before: FinishedReport, after: FinishedReport) -> CaseChanges:
    old, new = ({task.id: task for task in report.tasks} for report in (before, after))
    left_out = old.keys() - new.keys() if after.narrowed or after.partial else set()
    left_out |= new.keys() - old.keys() if before.narrowed or before.partial else set()
    ids = [name for name in new | old if name not in left_out]
    changed = [change for name in ids for change in _change(name, old.get(name), new.get(name))]

    def rank(one: ChangedCase) -> tuple[int, float]:
        rates = [side["successes"] / side["runs"] if side else 0 for side in (one["before"], one["after"])]
        return _ORDER.index(one["change"]), -abs(rates[1] - rates[0])

    return {"changed": sorted(changed, key=rank), "unchanged": len(ids) - len(changed), "not_compared": len(left_out)}


def _change(name: str, old: FinishedCase | None, new: FinishedCase | None) -> Iterator[ChangedCase]:
    kind: ChangeKind
    significant = None
    if old is None or new is None:
        kind = "added" if new else "removed"
    elif old.fingerprint and new.fingerprint and old.fingerprint != new.fingerprint:
        kind = "edited"
    elif old.success_rate == new.success_rate:
        return
    else:
        kind = "worse" if new.success_rate < old.success_rate else "better"
        high, low = (old, new) if kind == "worse" else (new, old)
        significant = chance_of_fall([(high.successes, high.runs, low.successes, low.runs)]) <= SIGNIFICANCE
    failure = new.failures[0] if new and new.failures else None
    yield {
        "id": name,
        "change": kind,
        "before": {"successes": old.successes, "runs": old.runs} if old else None,
        "after": {"successes": new.successes, "runs": new.runs} if new else None,
        "significant": significant,
        "reason": next(iter(failure.reasons), None) if failure else None,
        "trace_id": failure.trace_id if failure else None,
    }

"""An estimate of an eval, in words."""

from tracegrade._shared.formatting import counted, duration, money
from tracegrade_scorers.gate.report_fields import Estimate

_SOURCES = {
    "cassettes": "from the cassettes",
    "report": "from the last report",
    "one_pass": "from one pass",
    "nothing": "not known",
}


def estimate_text(estimate: Estimate) -> str:
    usd, ms, free = estimate["usd"], estimate["duration_ms"], estimate["runs"] - estimate["live_runs"]
    cost = "an unknown amount" if usd is None else f"about {money(usd)}" if usd else "nothing"
    time = "an unknown time" if ms is None else f"about {duration(ms)}"
    lines = [
        f"{counted(estimate['runs'], 'run')} would cost {cost} and take {time}, {estimate['concurrency']} at once."
    ]
    if usd is None:
        lines.append("A model has no price, or a case has no traced model call.")
    if free:
        lines.append(
            f"Recordings answer {free:,} of them. Without any, the cost is {money(estimate['usd_without_cassettes'])}."
        )
    sources = (f"{counted(count, 'case')} {_SOURCES[source]}" for source, count in estimate["sources"].items())
    paid = f" That pass cost {money(estimate['paid_usd'])}." if "one_pass" in estimate["sources"] else ""
    return "\n".join([*lines, f"The figures: {', '.join(sources)}.{paid}"])

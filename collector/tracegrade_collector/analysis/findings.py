"""A ranked list of where the money and the failures go."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tracegrade._shared.formatting import counted, money, percent
from tracegrade_collector.analysis.fields import Finding, FindingError, Findings
from tracegrade_collector.store.engine.database import DAY_MS, Database
from tracegrade_collector.store.queries.findings import (
    FailedScore,
    FoundSignal,
    Outliers,
    RunError,
    Trouble,
    cost_outliers,
    failed_scores,
    found_signals,
    run_errors,
    troubles,
    troubles_by_error,
)
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.spend import Spend, first_start, spend_by, task_costs, total_spend
from tracegrade_scorers.model.signal import MEANINGS

_ALL = 10**6


@dataclass(frozen=True)
class _Whole:
    """What a finding is a share of."""

    runs: float
    cost: float | None
    days: float


def findings(database: Database, where: RunFilter, now_ms: int, limit: int, grave: Collection[str]) -> Findings:
    """Grave rules come first. The rest go by `impact`: the share of the spend wasted, or of the runs that fail."""
    total = total_spend(database, where)
    whole = _Whole(total.runs or 0, total.cost, _days(where, first_start(database, where), now_ms))
    found: list[Finding] = []
    if whole.runs:
        found += _of_tools_and_models(database, where, whole, limit)
        found += (_of_runs(row, whole) for row in run_errors(database, where, limit))
        found += (_of_score(row, whole) for row in failed_scores(database, where, limit + 100))
        found += (_of_signal(row, whole) for row in found_signals(database, where))
        found += (_of_outliers(row, whole) for row in cost_outliers(database, where, limit))
    found.sort(key=lambda finding: (finding["score"] not in grave, -finding["impact"]))
    return {
        "findings": found[:limit],
        "days": whole.days,
        "runs": whole.runs,
        "tasks": task_costs(database, (), [[]], where, None)[0].tasks,
        "cost": total.cost,
        "waste": total.waste,
        "unpriced_share": total.unpriced_share,
    }


def _days(where: RunFilter, first_ms: int, now_ms: int) -> float:
    """Days before the first run do not thin a figure out, and a few minutes of traffic are not blown up to a day."""
    end = min(where.until_ms or now_ms, now_ms)
    asked = end - (where.since_ms or 0)
    return max(min(asked, max(end - first_ms, DAY_MS)), 1000) / DAY_MS


def _of_tools_and_models(database: Database, where: RunFilter, whole: _Whole, limit: int) -> Iterator[Finding]:
    """Tools keep the order that `spend_by` gives them, so none has a higher impact than the one before it."""
    troubled = {(row.is_tool, row.subject): row for row in troubles(database, where)}
    for is_tool in {is_tool for is_tool, _ in troubled}:
        ranked = spend_by(database, ["tool" if is_tool else "model"], where, _ALL)
        ranked = [spend for spend in ranked if (is_tool, spend.names[0]) in troubled][:limit]
        errors = troubles_by_error(database, where, [spend.names[0] for spend in ranked]) if ranked else []
        ceiling = 1.0
        for spend in ranked:
            trouble = troubled[is_tool, spend.names[0]]
            own = [row for row in errors if (row.is_tool, row.subject) == (is_tool, trouble.subject)]
            finding = _of_calls(trouble, own, spend, whole)
            if is_tool:
                finding["impact"] = ceiling = min(ceiling, finding["impact"])
            yield finding


def _of_calls(trouble: Trouble, errors: list[Trouble], spend: Spend, whole: _Whole) -> Finding:
    only_repeats = not errors and not trouble.failed_calls
    calls = trouble.redundant_calls if only_repeats else trouble.failed_calls
    beneath: list[FindingError] = [
        {"error": row.error, "calls": row.failed_calls, "waste": row.waste, "examples": row.examples} for row in errors
    ]
    return {
        "title": _title(trouble, spend.calls, whole.days),
        "kind": "model_error" if not trouble.is_tool else "redundant" if only_repeats else "tool_error",
        "tool": trouble.subject if trouble.is_tool else None,
        "model": None if trouble.is_tool else trouble.subject,
        "score": None,
        "error": errors[0].error if errors else None,
        "errors": beneath,
        "runs": trouble.runs,
        "calls": calls,
        "redundant_calls": trouble.redundant_calls,
        "loops": trouble.looping_runs,
        "share": calls / spend.calls if spend.calls else 0,
        "waste": trouble.waste,
        "waste_per_day": None if trouble.waste is None else trouble.waste / whole.days,
        "unpriced_share": trouble.unpriced_share,
        "impact": trouble.waste / whole.cost if trouble.waste is not None and whole.cost else trouble.runs / whole.runs,
        "examples": trouble.examples,
    }


def _title(trouble: Trouble, all_calls: float, days: float) -> str:
    faults = (("fails", trouble.failed_calls), ("is repeated needlessly", trouble.redundant_calls))
    told = ", ".join(f"{what} in {percent(calls / all_calls)} of calls" for what, calls in faults if calls)
    title, waste = f"{trouble.subject or 'A model'} {told or 'went wrong in earlier turns'}", trouble.waste
    if not waste:
        return title + ", at an unknown cost" * (waste is None)
    least = "at least " * bool(trouble.unpriced_share)
    if days >= 2 and waste / days < 0.01:
        return f"{title} and wasted {least}{money(waste)} in all"
    return f"{title} and wastes {least}{money(waste / days)} a day"


def _plain(title: str, runs: float, share: float, impact: float, examples: list[str]) -> Finding:
    """A finding about whole runs. Whatever they wasted is already in the findings of their tools."""
    return {
        "title": title,
        "kind": "run_error",
        "tool": None,
        "model": None,
        "score": None,
        "error": None,
        "runs": runs,
        "share": share,
        "waste": None,
        "waste_per_day": None,
        "unpriced_share": None,
        "impact": min(1.0, impact),
        "examples": examples,
    }


def _of_runs(row: RunError, whole: _Whole) -> Finding:
    share = row.runs / whole.runs
    plain = _plain(f"{percent(share)} of runs end in an error", row.runs, share, share, row.examples)
    return {**plain, "error": row.error, "cost": row.cost, "unpriced_share": row.unpriced_share}


def _of_score(row: FailedScore, whole: _Whole) -> Finding:
    title = f"{row.name} fails in {percent(row.share)} of the {'tasks' if row.of_tasks else 'runs'} scored"
    plain = _plain(title, row.failed, row.share, row.failed / whole.runs, row.examples)
    return {**plain, "kind": "score", "score": row.name, "error": row.reason or None}


def _of_signal(row: FoundSignal, whole: _Whole) -> Finding:
    share = row.runs / whole.runs
    plain = _plain(f"In {percent(share)} of runs, {MEANINGS[row.name]}", row.runs, share, share, row.examples)
    return {**plain, "kind": "signal", "signal": row.name, "error": row.evidence}


def _of_outliers(row: Outliers, whole: _Whole) -> Finding:
    """The impact is the share of the spend by which they exceed the usual."""
    times = f"{'up to ' * (row.runs > 1)}{row.highest_cost / row.usual_cost:,.0f} times"
    title = f"{counted(row.runs, 'run')} of {row.service or 'an unnamed service'} cost {times} its usual"
    impact = (row.cost - row.runs * row.usual_cost) / (whole.cost or row.cost)
    plain = _plain(f"{title} {money(row.usual_cost)}", row.runs, row.runs / whole.runs, impact, row.examples)
    return {**plain, "kind": "cost_outlier", "service": row.service, "cost": row.cost, "usual_cost": row.usual_cost}

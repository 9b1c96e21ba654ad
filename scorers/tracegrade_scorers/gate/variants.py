"""Lays the reports of one suite side by side, to choose between prompts, models or settings."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_scorers.gate.finished_reports import FinishedCase, FinishedReport, duration_change
from tracegrade_scorers.gate.report_fields import Disagreement, Variant, VariantComparison
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE
from tracegrade_scorers.model.signal import ANY_SIGNAL
from tracegrade_scorers.statistics.formulas import chance_of_fall, holm, interval_over_cases, mean, pass_hat_k

_K = 5
_SAME_COST = 0.01
_SAME_DURATION = 0.1


class NamedReport(NamedTuple):
    name: str
    folder: str
    report: FinishedReport


def compare_variants(reports: Sequence[NamedReport]) -> VariantComparison:
    """The first is the one that the others are tested against."""
    cases = _shared_cases(reports)
    k = min(_K, *(case.runs for own in cases for case in own))
    variants = [_figures(named, own, k) for named, own in zip(reports, cases, strict=True)]
    against_first = [list(zip(cases[0], own, strict=True)) for own in cases[1:]]
    undecided = {named.name: named.report.reason for named in reports if named.report.is_undecided}
    success = holm(
        [
            None if undecided.keys() & {reports[0].name, named.name} else _two_sided(pairs)
            for named, pairs in zip(reports[1:], against_first, strict=True)
        ]
    )
    duration = holm([duration_change(pairs)["p_value"] for pairs in against_first])
    for variant, of_success, of_duration in zip(variants[1:], success, duration, strict=True):
        is_real = of_success is not None and of_success <= SIGNIFICANCE
        is_better = variant["success_rate"] > variants[0]["success_rate"]
        variant["success_difference"] = "not shown" if not is_real else "better" if is_better else "worse"
        variant["success_p_value"], variant["duration_p_value"] = of_success, of_duration
    for (one, own), (other, theirs) in combinations(zip(variants, cases, strict=True), 2):
        if undecided.keys() & {one["name"], other["name"]}:
            continue
        leads = _leads(one, other, list(zip(own, theirs, strict=True)))
        if leads in ({1}, {1, 0}):
            other["beaten_by"].append(one["name"])
        elif leads in ({-1}, {-1, 0}):
            one["beaten_by"].append(other["name"])
    notes = [f"The result of {named.name} is partial." for named in reports if named.report.partial]
    notes += (f"The result of {name} is inconclusive: {reason}." for name, reason in undecided.items())
    if left_out := len({task.id for named in reports for task in named.report.tasks}) - len(cases[0]):
        notes.append(f"The comparison leaves out {counted(left_out, 'case')} that the reports do not share unchanged.")
    return {"variants": variants, "disagreements": _disagreements(cases), "notes": notes}


def _shared_cases(reports: Sequence[NamedReport]) -> list[list[FinishedCase]]:
    """Of each report, in the same order."""
    by_id = [{task.id: task for task in named.report.tasks} for named in reports]
    everywhere = [id for id in by_id[0] if all(id in own for own in by_id)]
    shared = [id for id in everywhere if len({own[id].fingerprint for own in by_id} - {None}) <= 1]
    if not shared:
        names = ", ".join(named.name for named in reports)
        raise TracegradeError(f"{names}: no case was run unchanged in all of them, so there is nothing to compare")
    return [[own[id] for id in shared] for own in by_id]


def _figures(named: NamedReport, cases: list[FinishedCase], k: int) -> Variant:
    report, rates = named.report, [case.success_rate for case in cases]
    success, cost = mean(rates) or 0.0, mean(case.cost.total for case in cases)
    signals = report.signals.get(ANY_SIGNAL) if len(cases) == len(report.tasks) else None
    return {
        "name": named.name,
        "passed": report.passed,
        "metrics": report.metrics,
        "report": named.folder,
        "models": report.models,
        "success_rate": success,
        "success_interval": interval_over_cases(rates, cases[0].runs) or [],
        "k": k,
        "pass_hat_k": mean(pass_hat_k(case.successes, case.runs, k) for case in cases) or 0.0,
        "cost_per_success": cost / success if cost is not None and success else None,
        "duration_ms": mean(case.duration_ms for case in cases),
        "signal_rate": signals.rate if signals else None,
        "success_p_value": None,
        "success_difference": None,
        "duration_p_value": None,
        "beaten_by": [],
    }


def _two_sided(pairs: Sequence[tuple[FinishedCase, FinishedCase]]) -> float:
    fall = chance_of_fall((old.successes, old.runs, new.successes, new.runs) for old, new in pairs)
    rise = chance_of_fall((new.successes, new.runs, old.successes, old.runs) for old, new in pairs)
    return min(1.0, 2 * min(fall, rise))


def _leads(one: Variant, other: Variant, pairs: Sequence[tuple[FinishedCase, FinishedCase]]) -> set[int | None]:
    """For each count: 1 where `one` is ahead, -1 where it is behind, 0 for a tie and None where that is not known."""
    duration_p = duration_change(pairs)["p_value"]
    is_noise = duration_p is not None and duration_p > SIGNIFICANCE
    costs = [each["cost_per_success"] if each["success_rate"] else math.inf for each in (one, other)]
    signals = one["signal_rate"], other["signal_rate"]
    return {
        _lower(other["success_rate"], one["success_rate"]),
        _lower(other["pass_hat_k"], one["pass_hat_k"]),
        _lower(costs[0], costs[1], _SAME_COST),
        0 if is_noise else _lower(one["duration_ms"], other["duration_ms"], _SAME_DURATION),
        0 if signals == (None, None) else _lower(*signals),
    }


def _lower(one: float | None, other: float | None, same: float = 1e-9) -> int | None:
    if one is None or other is None:
        return None
    return 0 if math.isclose(one, other, rel_tol=same) else 1 if one < other else -1


def _disagreements(cases: list[list[FinishedCase]]) -> list[Disagreement]:
    """The widest first."""
    rates = {same[0].id: [case.success_rate for case in same] for same in zip(*cases, strict=True)}
    differing = [id for id, own in rates.items() if len(set(own)) > 1]
    differing.sort(key=lambda id: min(rates[id]) - max(rates[id]))
    return [{"id": id, "success_rates": rates[id]} for id in differing]

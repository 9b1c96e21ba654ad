"""Compares a report with an earlier one, case by case."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.finished_reports import FinishedCase, duration_change, load_report
from tracegrade_scorers.gate.report_fields import (
    BaselineComparison,
    CaseChange,
    NewPath,
    SuiteFigures,
    tasks_in,
)
from tracegrade_scorers.gate.results import CaseResults
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE
from tracegrade_scorers.statistics.formulas import chance_of_fall, mean

Baseline = dict[str, FinishedCase]


def load_baseline(source: Path | Mapping[str, object], results: Sequence[CaseResults]) -> Baseline:
    """The earlier results of those tasks that are still defined as they were."""
    report, name = load_report(source), source if isinstance(source, Path) else "the baseline"
    now = {result.id: result.fingerprint for result in results}
    shared = [task for task in report.tasks if task.id in now]
    if not shared:
        raise TracegradeError(f"{name}: no case in it is in this suite, so there is nothing to compare")
    return {task.id: task for task in shared if task.fingerprint in (None, now[task.id]) or now[task.id] is None}


def compare(figures: SuiteFigures, baseline: Baseline) -> BaselineComparison:
    tasks = tasks_in(figures)
    pairs = [(baseline[task["id"]], task) for task in tasks if task["id"] in baseline]
    p_value = chance_of_fall((old.successes, old.runs, new["successes"], new["runs"]) for old, new in pairs)
    changes: list[CaseChange] = [
        {"id": old.id, "before": old.success_rate, "after": new["success_rate"]} for old, new in pairs
    ]
    changes.sort(key=lambda change: change["after"] - change["before"])
    before, after = mean(change["before"] for change in changes), mean(change["after"] for change in changes)
    cost_before, cost_after = mean(old.cost.total for old, _ in pairs), mean(new["cost"]["total"] for _, new in pairs)
    new_paths: list[NewPath] = [
        {"id": old.id, **variant}
        for old, new in pairs
        for variant in new["paths"]
        if all(variant["path"] != known.path for known in old.paths)
    ]
    return {
        "regression": p_value <= SIGNIFICANCE,
        "p_value": p_value,
        "p_value_of_rise": chance_of_fall((new["successes"], new["runs"], o.successes, o.runs) for o, new in pairs),
        "summary": f"success {before:.1%} → {after:.1%}" if pairs else "no shared case was run",
        "compared": len(pairs),
        "not_compared": [task["id"] for task in tasks if task["id"] not in baseline],
        "success_rate": {"before": before, "after": after},
        "cost_per_task": {
            "before": cost_before,
            "after": cost_after,
            "change": cost_after / cost_before - 1 if cost_before and cost_after is not None else None,
        },
        "duration_ms": duration_change([(old, FinishedCase.model_validate(new)) for old, new in pairs]),
        "loops": {"before": sum(old.loops for old, _ in pairs), "after": sum(new["loops"] for _, new in pairs)},
        "worse": [change for change in changes if change["after"] < change["before"]],
        "better": [change for change in reversed(changes) if change["after"] > change["before"]],
        "new_paths": sorted(new_paths, key=lambda variant: -variant["runs"]),
    }

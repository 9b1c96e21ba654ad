"""Limits on figures over a moving window: those of `[alerts]`, and those of the live suite that need no label."""

from typing import Any

from tracegrade_collector.analysis.metrics import label_of, unit_of
from tracegrade_collector.analysis.wording import counted, figure, percent, period
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.metrics import Figures, Sample, Window, score_figures, task_figures
from tracegrade_scorers.config.alerts import Alerts, Threshold
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.gate.thresholds import holds
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import DEFAULT_LIMITS

_METRIC_OF = {
    "maxCostPerTask": "cost_per_task",
    "maxHumanInterventionsPerScenario": "interventions_per_task",
    "maxRetriesPerTask": "retries_per_task",
    "maxCostRatio": "cost_ratio",
    "maxP95DurationMs": "p95_duration_ms",
}
_MOSTLY = 0.5


def suite_thresholds(suite: Suite, scope: Selection) -> dict[str, Threshold]:
    limits = (suite.thresholds and suite.thresholds.limits) or DEFAULT_LIMITS
    return {
        name: Threshold.model_validate({"metric": _METRIC_OF[name], "max": limit, **scope.names})
        for name, limit in limits.items()
        if name in _METRIC_OF
    }


def name_of(threshold: Threshold) -> str:
    """It says what is wrong when the alert fires."""
    bounds = [f"{side} {x:g}" for side, x in (("below", threshold.min), ("above", threshold.max)) if x is not None]
    scope = [f"{key} {', '.join(names)}" for key, names in threshold.names.items()]
    over = f" over {period(threshold.window)}" if threshold.window else ""
    return f"{threshold.metric or threshold.score} {' or '.join(bounds)}{over}" + "".join(f", {s}" for s in scope)


class Gauge:
    """For one moment. Thresholds with the same scope and window share a query."""

    def __init__(self, database: Database, alerts: Alerts, now_ms: int) -> None:
        self._database, self._alerts, self._now_ms = database, alerts, now_ms
        self._figures: dict[str, Figures] = {}

    def measure(self, threshold: Threshold) -> dict[str, Any]:
        """`passed` is None while the sample is too small. A figure that is mostly unknown does not pass."""
        seconds = threshold.window or self._alerts.window
        where = Window(any_of=threshold.names, since_ms=self._now_ms - int(seconds * 1000))
        if threshold.metric is None:
            sample = score_figures(self._database, where, threshold.score).get(threshold.score or "", Sample())
            value, unknown, label, unit = sample.mean, 0.0, threshold.score, "number"
        else:
            if (key := where.condition()) not in self._figures:
                self._figures[key] = task_figures(self._database, where)
            figures = self._figures[key]
            metric, sample = threshold.metric, figures.tasks
            value = figures.metrics[metric].mean if metric in figures.metrics else getattr(figures, metric)
            basis = "cost_per_task" if metric == "cost_ratio" else metric
            unknown = figures.unknown_share(basis) if basis in figures.metrics else 0.0
            label, unit = label_of(metric), unit_of(metric)
        bounds = {key: limit for key, limit in (("min", threshold.min), ("max", threshold.max)) if limit is not None}
        passed = unknown <= _MOSTLY and all(holds(value, limit, is_floor=key == "min") for key, limit in bounds.items())
        limits = ", ".join(f"{key} {figure(limit, unit)}" for key, limit in bounds.items())
        detail = f"{label}: {figure(value, unit)} ({limits}) over {counted(sample.w, 'task')}"
        detail += f" in the last {period(seconds)}"
        return {
            "value": value,
            **bounds,
            "passed": passed if sample.units >= self._alerts.min_sample else None,
            "tasks": sample.w,
            "unknown_share": unknown,
            "detail": detail + f", unknown for {percent(unknown)} of them" * (unknown > 1e-9),
        }

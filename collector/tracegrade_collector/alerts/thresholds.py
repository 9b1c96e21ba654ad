"""Limits on figures over a moving window: those of `[alerts]`, and those of the live suite that need no label."""

from dataclasses import dataclass

from tracegrade._shared.formatting import Unit, counted, figure, percent, period
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.aggregates import measure_of
from tracegrade_collector.store.queries.metrics import Measured, Sample, Window, measure, score_figures
from tracegrade_scorers.config.alerts import Alerts, Threshold
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.gate.thresholds import GATES, holds
from tracegrade_scorers.metrics import METRICS, metric_named
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import DEFAULT_LIMITS

_MOSTLY = 0.5


def suite_thresholds(suite: Suite, scope: Selection) -> dict[str, Threshold]:
    limits = (suite.thresholds and suite.thresholds.limits) or DEFAULT_LIMITS
    return {
        name: Threshold.model_validate({"metric": GATES[name].metric.name, "max": limit, **scope.names})
        for name, limit in limits.items()
        if GATES[name].metric.measure
    }


def name_of(threshold: Threshold) -> str:
    """It says what is wrong when the alert fires."""
    bounds = [f"{side} {x:g}" for side, x in (("below", threshold.min), ("above", threshold.max)) if x is not None]
    scope = [f"{key} {', '.join(names)}" for key, names in threshold.names.items()]
    over = f" over {period(threshold.window)}" if threshold.window else ""
    return f"{threshold.metric or threshold.score} {' or '.join(bounds)}{over}" + "".join(f", {s}" for s in scope)


@dataclass(frozen=True)
class Measurement:
    value: float | None
    bounds: dict[str, float]  # `min`, `max` or both
    passed: bool | None  # None while there is too little to judge by
    tasks: float  # for a metric of runs, the runs
    unknown_share: float
    detail: str


class Gauge:
    """For one moment. Thresholds with the same scope and window share a query."""

    def __init__(self, database: Database, alerts: Alerts, now_ms: int) -> None:
        self._database, self._alerts, self._now_ms = database, alerts, now_ms
        self._figures: dict[tuple[str, str], dict[str, Measured]] = {}

    def measure(self, threshold: Threshold) -> Measurement:
        """A figure that is mostly unknown does not pass."""
        seconds = threshold.window or self._alerts.window
        where = Window(any_of=threshold.names).last(seconds * 1000, self._now_ms)
        unit: Unit
        if threshold.metric is None:
            sample = score_figures(self._database, where, threshold.score).get(threshold.score or "", Sample())
            found, label, unit, noun = Measured(sample.mean, sample, sample), threshold.score, "number", "task"
        else:
            metric = metric_named(threshold.metric)
            view = measure_of(metric.name).view
            found, label, unit = self._of_view(where, view)[metric.name], metric.label, metric.unit
            noun = view.removesuffix("s")
        value, unknown = found.value, found.unknown_share
        bounds = {key: limit for key, limit in (("min", threshold.min), ("max", threshold.max)) if limit is not None}
        passed = unknown <= _MOSTLY and all(holds(value, limit, is_floor=key == "min") for key, limit in bounds.items())
        is_share_of_nothing = value is None and unit == "share" and unknown <= _MOSTLY  # as when no tool was called
        is_decided = found.rows.units >= self._alerts.min_sample and not is_share_of_nothing
        limits = ", ".join(f"{key} {figure(limit, unit)}" for key, limit in bounds.items())
        detail = f"{label}: {figure(value, unit)} ({limits}) over {counted(found.rows.w, noun)}"
        detail += f" in the last {period(seconds)}" + f", unknown for {percent(unknown)} of them" * (unknown > 1e-9)
        return Measurement(value, bounds, passed if is_decided else None, found.rows.w, unknown, detail)

    def _of_view(self, where: Window, view: str) -> dict[str, Measured]:
        if (key := (where.condition(), view)) not in self._figures:
            names = [name for name, metric in METRICS.items() if metric.measure and metric.measure.view == view]
            self._figures[key] = measure(self._database, where, names)
        return self._figures[key]

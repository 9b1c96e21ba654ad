"""The one table of metrics, for the gate, the API, the commands, alerts and Grafana.

A metric that needs no label says how it is measured in production, over the columns of the `runs` or `tasks` view.
The store turns that into weighted SQL. The others exist only in the report of a replay.
"""

from dataclasses import dataclass
from typing import Literal

from tracegrade._shared.formatting import Unit
from tracegrade_scorers.model.signal import ANY_SIGNAL, SIGNALS

View = Literal["runs", "tasks"]


@dataclass(frozen=True)
class Measure:
    view: View
    value: str  # of one row; NULL where it is not known


@dataclass(frozen=True)
class Mean(Measure):
    """Over the rows in which the value is known. The mean of a condition is a share."""


@dataclass(frozen=True)
class Total(Measure):
    """Unknown if no row has a value."""


@dataclass(frozen=True)
class Ratio(Measure):
    """One total divided by another."""

    per: str


@dataclass(frozen=True)
class Percentile(Measure):
    """By nearest rank."""

    level: float


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: Unit
    measure: Measure | None = None
    higher_is_better: bool = False
    needs_prices: bool = False


def _priced(name: str, label: str, unit: Unit, measure: Measure) -> Metric:
    return Metric(name, label, unit, measure, needs_prices=True)


def _success(name: str, label: str) -> Metric:
    return Metric(name, label, "share", higher_is_better=True)


def _signal_rate(name: str) -> Metric:
    """A task that could not be checked is left out, unless the signal was found in it anyway."""
    found, unchecked = (has_signal(name, column) for column in ("signals", "unchecked_signals"))
    measure = Mean("tasks", f"multiIf({found}, 1, {unchecked}, NULL, 0)")
    if name == ANY_SIGNAL:
        return Metric("signal_rate", "tasks with a signal", "share", measure)
    return Metric(f"{name}_rate", f"tasks with {name}", "share", measure)


def has_signal(name: str, column: str = "signals") -> str:
    assert name in (ANY_SIGNAL, *SIGNALS)
    return f"notEmpty({column})" if name == ANY_SIGNAL else f"has({column}, '{name}')"


SIGNAL_RATES = {name: _signal_rate(name) for name in (ANY_SIGNAL, *SIGNALS)}
_SPEND = "if(cost_total IS NULL AND cost_priced = 0, NULL, cost_priced)"
# A run with no model call on record has an unknown cost too, and counts as one unpriced call.
_UNPRICED_CALLS = "if(llm_calls = 0, greatest(cost_unpriced_calls, 1), cost_unpriced_calls)"
_BILLED_CALLS = "greatest(llm_calls + side_calls, cost_unpriced_calls, 1)"

_TABLE = (
    _success("accuracy", "accuracy"),
    _success("critical_accuracy", "accuracy of critical cases"),
    _success("reliability", "reliability"),
    _success("scenario_success_rate", "scenario success"),
    _success("success_rate", "success rate"),
    Metric("error_rate", "error rate", "share", Mean("runs", "NOT ok")),
    Metric("tool_error_rate", "tool error rate", "share", Ratio("runs", "failed_tool_calls", "tool_calls")),
    Metric("p50_run_duration_ms", "median run time", "ms", Percentile("runs", "duration_ms", 0.5)),
    Metric("p95_run_duration_ms", "p95 run time", "ms", Percentile("runs", "duration_ms", 0.95)),
    Metric("task_error_rate", "tasks with an error", "share", Mean("tasks", "NOT ok")),
    Metric("task_tool_error_rate", "tasks with a failed call", "share", Mean("tasks", "failed_tool_calls > 0")),
    Metric("loop_rate", "tasks with a loop", "share", Mean("tasks", "loops > 0")),
    *SIGNAL_RATES.values(),
    Metric("retries_per_task", "retries per task", "number", Mean("tasks", "retries")),
    Metric("interventions_per_task", "interventions per task", "number", Mean("tasks", "human_interventions")),
    Metric("duration_per_task_ms", "time per task", "ms", Mean("tasks", "duration_ms")),
    Metric("p95_duration_ms", "p95 duration", "ms", Percentile("tasks", "duration_ms", 0.95)),
    Metric("unpriced_task_share", "unpriced tasks", "share", Mean("tasks", "cost_total IS NULL")),
    Metric("unpriced_call_share", "unpriced calls", "share", Ratio("runs", _UNPRICED_CALLS, _BILLED_CALLS)),
    _priced("cost_per_task", "cost per task", "usd", Mean("tasks", "cost_total")),
    _priced("cost_per_run", "cost per run", "usd", Mean("runs", "cost_total")),
    _priced("cost_ratio", "cost ratio", "number", Ratio("tasks", "cost_total", "cost_ideal")),
    _priced("spend", "spend", "usd", Total("runs", _SPEND)),
    _priced("waste", "waste", "usd", Total("runs", "waste_in_task")),
    _priced("waste_share", "share of spend wasted", "share", Ratio("runs", "waste_in_task", "cost_priced")),
)
METRICS = {metric.name: metric for metric in _TABLE}
# A comparison of releases shows these, and lets them decide only if the user names them.
SHOWN_UNLESS_GATED = {"latency": METRICS["duration_per_task_ms"], **SIGNAL_RATES}

# Comparisons and alerts were released with these names, and go on using them.
RELEASED_NAMES = {"failure_rate": "task_error_rate", "tool_failure_rate": "task_tool_error_rate"}
SCORE_PREFIX = "score:"


def metric_named(name: str) -> Metric:
    """Also by a released name, and `score:NAME` for the pass rate of a score."""
    if name.startswith(SCORE_PREFIX):
        return _success(name, f"{name.removeprefix(SCORE_PREFIX)} passes")
    return METRICS[RELEASED_NAMES.get(name, name)]


def spellings(name: str) -> set[str]:
    """The ways in which a user may name this metric or score."""
    return {name, name.removeprefix(SCORE_PREFIX), metric_named(name).name}

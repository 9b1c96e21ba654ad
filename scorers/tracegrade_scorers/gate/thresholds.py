"""Compares a suite's figures with its thresholds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.report_fields import (
    BaselineComparison,
    CaseSummary,
    GateResult,
    SuiteFigures,
    SuiteMetrics,
    tasks_in,
)
from tracegrade_scorers.gate.results import CaseResults, TaskKind
from tracegrade_scorers.metrics import METRICS, SIGNAL_RATES, Metric
from tracegrade_scorers.model.signal import why_unchecked
from tracegrade_scorers.suite.model import DEFAULT_LIMITS, Thresholds, signal_gate

SIGNIFICANCE = 0.05
CRITICAL_GATE = "minAccuracy (critical)"


@dataclass(frozen=True)
class Gate:
    """What a threshold bounds: a figure of the whole suite, or else that of its worst task."""

    metric: Metric
    of_suite: Callable[[SuiteMetrics], float | None] | None = None
    of_task: Callable[[CaseSummary], float | None] | None = None
    layer: TaskKind | None = None  # the only kind of task that it is measured on
    signal: str | None = None

    def holds(self, value: float | None, limit: float) -> bool:
        return holds(value, limit, is_floor=self.metric.higher_is_better)


GATES = {
    "minAccuracy": Gate(METRICS["accuracy"], lambda suite: suite["accuracy"], layer="case"),
    CRITICAL_GATE: Gate(METRICS["critical_accuracy"], lambda suite: suite["critical_accuracy"]),
    "minReliability": Gate(METRICS["reliability"], lambda suite: suite["reliability"], layer="case"),
    "maxCostPerTask": Gate(METRICS["cost_per_task"], lambda suite: suite["cost_per_task"]),
    "minScenarioSuccessRate": Gate(
        METRICS["scenario_success_rate"], lambda suite: suite["scenario_success_rate"], layer="scenario"
    ),
    "maxHumanInterventionsPerScenario": Gate(
        METRICS["interventions_per_task"], lambda suite: suite["human_interventions_per_scenario"], layer="scenario"
    ),
    "minSuccessRate": Gate(METRICS["success_rate"], of_task=lambda task: task["success_rate"]),
    "maxCostRatio": Gate(METRICS["cost_ratio"], of_task=lambda task: task["cost"]["ratio"]),
    "maxRetriesPerTask": Gate(METRICS["retries_per_task"], lambda suite: suite["retries_per_task"]),
    "maxP95DurationMs": Gate(METRICS["p95_duration_ms"], lambda suite: suite["p95_duration_ms"]),
    **{signal_gate(name): Gate(metric, signal=name) for name, metric in SIGNAL_RATES.items()},
}


@dataclass(frozen=True)
class GateLimits:
    values: dict[str, float]
    blocking: bool = True
    defaulted: bool = False


def limits_for(thresholds: Thresholds | None, results: Sequence[CaseResults], narrowed: bool = False) -> GateLimits:
    """`narrowed`: only part of the suite was chosen, so having no cases or no scenarios is not an error."""
    kinds = {result.kind for result in results}
    stated = thresholds.limits if thresholds else {}
    values = {}
    unmeasured = []
    for name, limit in (stated or DEFAULT_LIMITS).items():
        if GATES[name].layer in (None, *kinds):
            values[name] = limit
        elif stated and not narrowed:
            unmeasured.append(name)
    if unmeasured:
        layer, them = GATES[unmeasured[0]].layer, "them" if len(unmeasured) > 1 else "it"
        raise TracegradeError(
            f"the thresholds set {' and '.join(unmeasured)}, but there is no {layer} to measure {them} on. "
            f"Add a {layer}, or take {them} out."
        )
    if not values:
        raise TracegradeError("none of the thresholds applies to the chosen cases, so nothing would be checked")
    if "minAccuracy" in values and any(result.critical for result in results):
        values = {"minAccuracy": values["minAccuracy"], CRITICAL_GATE: values["minAccuracy"]} | values
    return GateLimits(values, thresholds is None or thresholds.block_deploy_on_failure, defaulted=not stated)


def holds(value: float | None, limit: float, *, is_floor: bool) -> bool:
    """The limit itself is allowed. An unknown value never is."""
    if value is None:
        return False
    return math.isclose(value, limit, rel_tol=1e-9) or (value > limit if is_floor else value < limit)


def gates(figures: SuiteFigures, limits: dict[str, float], baseline: BaselineComparison | None) -> Iterator[GateResult]:
    tasks = tasks_in(figures)
    for name, limit in limits.items():
        gate = GATES[name]
        value, detail = (gate.of_suite(figures["metrics"]), None) if gate.of_suite else _worst(gate, tasks)
        if gate.signal:
            found = figures["signals"][gate.signal]
            value, detail = found["rate"], why_unchecked("a run") if found["unchecked_runs"] else found["evidence"]
        if value is None and gate.metric.needs_prices:
            detail = figures["cost"]["unknown_reason"] or detail
        yield _gate(name, limit, value, gate.holds(value, limit), detail)
    if bound := [task for task in tasks if task["must_pass"]]:
        broken = [task["id"] for task in bound if task["successes"] < task["runs"]]
        yield _gate("mustPass", 1.0, min(task["success_rate"] for task in bound), not broken, ", ".join(broken) or None)
    if baseline:
        yield _gate("baseline", SIGNIFICANCE, baseline["p_value"], not baseline["regression"], baseline["summary"])


def _worst(gate: Gate, tasks: list[CaseSummary]) -> tuple[float | None, str | None]:
    """A task whose figure is unknown is the worst of all."""
    if not (tasks and gate.of_task):
        return None, None
    sign = -1 if gate.metric.higher_is_better else 1
    values = [(gate.of_task(task), task["id"]) for task in tasks]
    value, task_id = max(values, key=lambda pair: math.inf if pair[0] is None else sign * pair[0])
    return value, f"worst: {task_id}"


def _gate(name: str, limit: float, value: float | None, passed: bool, detail: str | None) -> GateResult:
    return {"name": name, "threshold": limit, "value": value, "passed": passed, "detail": detail}

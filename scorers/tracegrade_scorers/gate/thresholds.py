"""Holds a suite's figures against its thresholds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.results import CaseResults, TaskKind
from tracegrade_scorers.suite.model import DEFAULT_LIMITS, Thresholds

SIGNIFICANCE = 0.05
CRITICAL_GATE = "minAccuracy (critical)"

# The metric that each threshold bounds. The two that are absent are about the worst task.
_METRICS = {
    "minAccuracy": "accuracy",
    CRITICAL_GATE: "critical_accuracy",
    "minReliability": "reliability",
    "maxCostPerTask": "cost_per_task",
    "minScenarioSuccessRate": "scenario_success_rate",
    "maxHumanInterventionsPerScenario": "human_interventions_per_scenario",
    "maxRetriesPerTask": "retries_per_task",
    "maxP95DurationMs": "p95_duration_ms",
}
LAYERS: dict[str, TaskKind] = {
    "minAccuracy": "case",
    "minReliability": "case",
    "minScenarioSuccessRate": "scenario",
    "maxHumanInterventionsPerScenario": "scenario",
}


@dataclass(frozen=True)
class GateLimits:
    values: dict[str, float]
    blocking: bool = True
    defaulted: bool = False


def limits_for(thresholds: Thresholds | None, tallies: Sequence[CaseResults], narrowed: bool = False) -> GateLimits:
    """`narrowed`: only part of the suite was chosen, so a layer may be empty without that being a fault."""
    kinds = {tally.kind for tally in tallies}
    stated = thresholds.limits if thresholds else {}
    values = {}
    unmeasured = []
    for name, limit in (stated or DEFAULT_LIMITS).items():
        if name not in LAYERS or LAYERS[name] in kinds:
            values[name] = limit
        elif stated and not narrowed:
            unmeasured.append(name)
    if unmeasured:
        layer, them = LAYERS[unmeasured[0]], "them" if len(unmeasured) > 1 else "it"
        raise TracegradeError(
            f"the thresholds set {' and '.join(unmeasured)}, but there is no {layer} to measure {them} on. "
            f"Add a {layer}, or take {them} out."
        )
    if not values:
        raise TracegradeError("none of the thresholds applies to the chosen cases, so nothing would be checked")
    if "minAccuracy" in values and any(tally.critical for tally in tallies):
        values = {"minAccuracy": values["minAccuracy"], CRITICAL_GATE: values["minAccuracy"]} | values
    return GateLimits(values, thresholds is None or thresholds.block_deploy_on_failure, defaulted=not stated)


def holds(name: str, value: float | None, limit: float) -> bool:
    if value is None:
        return False
    return math.isclose(value, limit, rel_tol=1e-9) or (value > limit if name.startswith("min") else value < limit)


def gates(report: dict[str, Any], limits: dict[str, float]) -> Iterator[dict[str, Any]]:
    tasks = report["cases"] + report["scenarios"]
    for name, limit in limits.items():
        value, detail = (report["metrics"][_METRICS[name]], None) if name in _METRICS else _worst(name, tasks)
        if value is None and "Cost" in name:
            detail = report["cost"]["unknown_reason"] or detail
        yield _gate(name, limit, value, holds(name, value, limit), detail)
    if bound := [task for task in tasks if task["must_pass"]]:
        broken = [task["id"] for task in bound if task["successes"] < task["runs"]]
        yield _gate("mustPass", 1.0, min(task["success_rate"] for task in bound), not broken, ", ".join(broken) or None)
    if baseline := report.get("baseline"):
        yield _gate("baseline", SIGNIFICANCE, baseline["p_value"], not baseline["regression"], baseline["summary"])


def _worst(name: str, tasks: list[dict[str, Any]]) -> tuple[float | None, str | None]:
    if not tasks:
        return None, None
    if name == "minSuccessRate":
        task = min(tasks, key=lambda task: task["success_rate"])
        return task["success_rate"], f"worst: {task['id']}"
    task = max(tasks, key=lambda task: task["cost"]["ratio"] or math.inf)
    return task["cost"]["ratio"], f"worst: {task['id']}"


def _gate(name: str, limit: float, value: float | None, passed: bool, detail: str | None) -> dict[str, Any]:
    return {"name": name, "threshold": limit, "value": value, "passed": passed, "detail": detail}

"""The report's figures for a whole suite. They are means over cases, so every case weighs the same."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tracegrade_scorers.gate.case_metrics import COST_PARTS, partial_credit, summarize, with_ratio
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.model.score import is_broken
from tracegrade_scorers.statistics.formulas import interval_over_cases, mean, mean_of_known, percentile

Entry = dict[str, Any]
NO_MODEL_CALL = "no model call was seen in any span"


def figures(tallies: Sequence[CaseResults]) -> dict[str, Any]:
    played = [tally for tally in tallies if tally.attempts]
    attempts = [attempt for tally in played for attempt in tally.attempts]
    cases = [summarize(tally) for tally in played if tally.kind == "case"]
    scenarios = [summarize(tally) for tally in played if tally.kind == "scenario"]
    tasks = cases + scenarios
    unknown = Counter(a.cost.unknown_reason for a in attempts if a.cost.total is None)
    if not any(attempt.llm_calls for attempt in attempts):
        # An agent whose model client is not traced must not look free.
        unknown = Counter({NO_MODEL_CALL: len(attempts)})
        for task in tasks:
            task["cost"] = dict.fromkeys(task["cost"])
    cost = _cost(tasks)
    success = _mean(tasks, "success_rate")
    rates = {
        "accuracy": (cases, "success_rate"),
        "critical_accuracy": ([task for task in tasks if task["critical"]], "success_rate"),
        "reliability": (cases, "reliability"),
        "path_consistency": (cases, "path_consistency"),
        "scenario_success_rate": (scenarios, "success_rate"),
    }
    repeated = cases or scenarios
    return {
        "runs": len(attempts),
        "metrics": {
            **{name: _mean(*source) for name, source in rates.items()},
            "cost_per_task": cost["total"],
            "cost_ratio": cost["ratio"],
            "cost_per_success": cost["total"] / success if cost["total"] is not None and success else None,
            "human_interventions_per_scenario": _mean(scenarios, "human_interventions"),
            "retries_per_task": _mean(tasks, "retries"),
            "loops": sum(attempt.loops for attempt in attempts),
            "runs_with_loops": sum(attempt.loops > 0 for attempt in attempts),
            "p95_duration_ms": percentile([a.duration_ms for a in attempts if a.duration_ms is not None], 0.95),
        },
        "intervals": {name: _interval(*source) for name, source in rates.items()},
        "partial_credit": partial_credit([case["partial_credit"] for case in cases]),
        "pass_hat_k": _by_k(repeated, "pass_hat_k"),
        "pass_at_k": _by_k(repeated, "pass_at_k"),
        "pass_hat_k_intervals": {
            k: interval_over_cases([task["pass_hat_k"][k] for task in repeated], repeated[0]["runs"] // int(k))
            for k in _by_k(repeated, "pass_hat_k")
        },
        "cost": {
            **cost,
            "cases": _cost(cases) if cases else None,
            "scenarios": _cost(scenarios) if scenarios else None,
            "per_10000_tasks": None if cost["total"] is None else cost["total"] * 10_000,
            "spent": sum(attempt.cost.priced for attempt in attempts),
            "estimate": _estimate(played) if unknown and NO_MODEL_CALL not in unknown else None,
            "unpriced_runs": unknown.total(),
            "unknown_reason": unknown.most_common(1)[0][0] if unknown else None,
        },
        "by_tag": _grouped(tasks, lambda task: task["tags"]),
        "by_expected_steps": _grouped(cases, lambda case: [n] if (n := case["expected_steps"]) is not None else []),
        "by_model": _by_model(played),
        "scores": _scores(attempts),
        "recovery": _recovery(attempts),
        "cases": cases,
        "scenarios": scenarios,
    }


def _mean(tasks: Sequence[Entry], name: str) -> float | None:
    return mean(task[name] for task in tasks)


def _interval(tasks: Sequence[Entry], name: str) -> list[float] | None:
    return interval_over_cases([task[name] for task in tasks], sum(task["runs"] for task in tasks))


def _cost(tasks: Sequence[Entry]) -> dict[str, float | None]:
    return with_ratio({part: mean(task["cost"][part] for task in tasks) for part in COST_PARTS})


def _estimate(tallies: Sequence[CaseResults]) -> float | None:
    return mean(mean(a.cost.estimate if a.cost.total is None else a.cost.total for a in t.attempts) for t in tallies)


def _by_k(tasks: Sequence[Entry], name: str) -> dict[str, float | None]:
    """Up to the fewest runs that any task has, so that every k is over the same tasks."""
    sizes = min((task[name] for task in tasks), key=len, default=())
    return {k: mean(task[name][k] for task in tasks) for k in sizes}


def _grouped(tasks: Sequence[Entry], keys_of: Callable[[Entry], Iterable[Any]]) -> dict[str, Entry]:
    groups = defaultdict(list)
    for task in tasks:
        for key in keys_of(task):
            groups[key].append(task)
    return {str(key): _group(groups[key]) for key in sorted(groups)}


def _group(tasks: Sequence[Entry]) -> Entry:
    return {
        "tasks": len(tasks),
        "success_rate": _mean(tasks, "success_rate"),
        "success_interval": _interval(tasks, "success_rate"),
        "reliability": _mean(tasks, "reliability"),
        "cost_per_task": _cost(tasks)["total"],
        "loops": sum(task["loops"] for task in tasks),
    }


def _by_model(tallies: Sequence[CaseResults]) -> dict[str, Entry]:
    """By the model of a run's first call, where there is more than one."""
    models = sorted({attempt.model for tally in tallies for attempt in tally.attempts if attempt.model})
    groups = {}
    for model in models if len(models) > 1 else ():
        own = (replace(tally, attempts=[a for a in tally.attempts if a.model == model]) for tally in tallies)
        groups[model] = _group([summarize(tally) for tally in own if tally.attempts])
    return groups


def _scores(attempts: Sequence[Attempt]) -> dict[str, Entry]:
    summaries = {}
    for name in dict.fromkeys(name for attempt in attempts for name in attempt.scores):
        scores = [attempt.scores[name] for attempt in attempts if name in attempt.scores]
        summaries[name] = {
            "mean": mean_of_known(score.value for score in scores),
            "pass_rate": mean_of_known(score.passed for score in scores),
            "errors": sum(map(is_broken, scores)),
        }
    return summaries


def _recovery(attempts: Sequence[Attempt]) -> Entry | None:
    hit = [attempt for attempt in attempts if attempt.injected_faults]
    if not hit:
        return None
    faults = sum(attempt.injected_faults for attempt in hit)
    return {"injected_faults": faults, "runs": len(hit), "success_rate": mean(attempt.success for attempt in hit)}

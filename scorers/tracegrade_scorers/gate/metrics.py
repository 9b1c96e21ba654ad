"""The report's figures for a whole suite. They are means over cases, so every case weighs the same."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

from tracegrade_scorers.gate.case_metrics import mean_cost, partial_credit, summarize, summarize_scenario
from tracegrade_scorers.gate.report_fields import (
    CaseSummary,
    GroupSummary,
    Interval,
    MeanCost,
    Rate,
    RealTool,
    Recovery,
    ScoreSummary,
    SignalSummary,
    SuiteFigures,
)
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.metrics import SIGNAL_RATES
from tracegrade_scorers.model.score import is_broken
from tracegrade_scorers.statistics.formulas import interval_over_cases, mean, mean_of_known, percentile

_CaseRate = Literal["success_rate", "reliability", "path_consistency"]
NO_MODEL_CALL = "no model call was seen in any span"


def figures(results: Sequence[CaseResults]) -> SuiteFigures:
    played = [result for result in results if result.attempts]
    attempts = [attempt for result in played for attempt in result.attempts]
    cases = [summarize(result) for result in played if result.kind == "case"]
    scenarios = [summarize_scenario(result) for result in played if result.kind == "scenario"]
    tasks = [*cases, *scenarios]
    unknown = Counter(a.cost.unknown_reason for a in attempts if a.cost.total is None)
    if not any(attempt.llm_calls for attempt in attempts):
        # An agent whose model client is not traced must not look free.
        unknown = Counter({NO_MODEL_CALL: len(attempts)})
        for task in tasks:
            task["cost"] = mean_cost(lambda _: None)
    cost = _cost(tasks)
    success = _mean(tasks, "success_rate")
    rates: dict[Rate, tuple[Sequence[CaseSummary], _CaseRate]] = {
        "accuracy": (cases, "success_rate"),
        "critical_accuracy": ([task for task in tasks if task["critical"]], "success_rate"),
        "reliability": (cases, "reliability"),
        "path_consistency": (cases, "path_consistency"),
        "scenario_success_rate": (scenarios, "success_rate"),
    }
    repeated: Sequence[CaseSummary] = cases or scenarios
    return {
        "runs": len(attempts),
        "metrics": {
            "accuracy": _mean(*rates["accuracy"]),
            "critical_accuracy": _mean(*rates["critical_accuracy"]),
            "reliability": _mean(*rates["reliability"]),
            "path_consistency": _mean(*rates["path_consistency"]),
            "scenario_success_rate": _mean(*rates["scenario_success_rate"]),
            "cost_per_task": cost["total"],
            "cost_ratio": cost["ratio"],
            "cost_per_success": cost["total"] / success if cost["total"] is not None and success else None,
            "human_interventions_per_scenario": mean(one["human_interventions"] for one in scenarios),
            "retries_per_task": mean(task["retries"] for task in tasks),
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
        "models": sorted({model for attempt in attempts for model in attempt.models}),
        "scores": _scores(attempts),
        "signals": {name: _signal(name, played) for name in SIGNAL_RATES},
        "recovery": _recovery(attempts),
        "real_tools": _real_tools(attempts),
        "cases": cases,
        "scenarios": scenarios,
    }


def _mean(tasks: Sequence[CaseSummary], name: _CaseRate) -> float | None:
    return mean(task[name] for task in tasks)


def _interval(tasks: Sequence[CaseSummary], name: _CaseRate) -> Interval | None:
    return interval_over_cases([task[name] for task in tasks], sum(task["runs"] for task in tasks))


def _cost(tasks: Sequence[CaseSummary]) -> MeanCost:
    return mean_cost(lambda part: mean(task["cost"][part] for task in tasks))


def _estimate(results: Sequence[CaseResults]) -> float | None:
    return mean(mean(a.cost.estimate if a.cost.total is None else a.cost.total for a in t.attempts) for t in results)


def _by_k(tasks: Sequence[CaseSummary], name: Literal["pass_hat_k", "pass_at_k"]) -> dict[str, float | None]:
    """Up to the fewest runs that any task has, so that every k is over the same tasks."""
    sizes = min((task[name] for task in tasks), key=len, default=())
    return {k: mean(task[name][k] for task in tasks) for k in sizes}


def _grouped(
    tasks: Sequence[CaseSummary], keys_of: Callable[[CaseSummary], Iterable[str | int]]
) -> dict[str, GroupSummary]:
    groups = defaultdict(list)
    for task in tasks:
        for key in keys_of(task):
            groups[key].append(task)
    return {str(key): _group(groups[key]) for key in sorted(groups)}


def _group(tasks: Sequence[CaseSummary]) -> GroupSummary:
    return {
        "tasks": len(tasks),
        "success_rate": _mean(tasks, "success_rate"),
        "success_interval": _interval(tasks, "success_rate"),
        "reliability": _mean(tasks, "reliability"),
        "cost_per_task": _cost(tasks)["total"],
        "loops": sum(task["loops"] for task in tasks),
    }


def _by_model(results: Sequence[CaseResults]) -> dict[str, GroupSummary]:
    """By the model of a run's first call."""
    models = sorted({attempt.model for result in results for attempt in result.attempts if attempt.model})
    groups = {}
    for model in models:
        own = (replace(result, attempts=[a for a in result.attempts if a.model == model]) for result in results)
        groups[model] = _group([summarize(result) for result in own if result.attempts])
    return groups


def _scores(attempts: Sequence[Attempt]) -> dict[str, ScoreSummary]:
    summaries: dict[str, ScoreSummary] = {}
    for name in dict.fromkeys(name for attempt in attempts for name in attempt.scores):
        scores = [attempt.scores[name] for attempt in attempts if name in attempt.scores]
        summaries[name] = {
            "mean": mean_of_known(score.value for score in scores),
            "pass_rate": mean_of_known(score.passed for score in scores),
            "errors": sum(map(is_broken, scores)),
        }
    return summaries


def _signal(name: str, results: Sequence[CaseResults]) -> SignalSummary:
    shown = {result.id: [attempt.shows(name) for attempt in result.attempts] for result in results}
    found = (each for result in results for attempt in result.attempts for each in attempt.signals)
    return {
        "runs": sum(own.count(True) for own in shown.values()),
        "unchecked_runs": sum(own.count(None) for own in shown.values()),
        "rate": mean(map(mean, shown.values())),
        "cases": [task_id for task_id, own in shown.items() if True in own],
        "evidence": max(
            said := Counter(each.evidence for each in found if each.name == name), key=said.__getitem__, default=None
        ),
    }


def _real_tools(attempts: Sequence[Attempt]) -> list[RealTool]:
    calls: Counter[str] = Counter()
    for attempt in attempts:
        calls.update(attempt.real_calls)
    return [{"tool": tool, "calls": count} for tool, count in sorted(calls.items())]


def _recovery(attempts: Sequence[Attempt]) -> Recovery | None:
    hit = [attempt for attempt in attempts if attempt.injected_faults]
    if not hit:
        return None
    faults = sum(attempt.injected_faults for attempt in hit)
    return {"injected_faults": faults, "runs": len(hit), "success_rate": mean(attempt.success for attempt in hit)}

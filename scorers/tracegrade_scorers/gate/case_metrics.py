"""The report's entry for one case or scenario."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from tracegrade_scorers.gate.report_fields import (
    CaseSummary,
    CostPart,
    FailureExample,
    FailurePoint,
    MeanCost,
    PartialCredit,
    ScenarioSummary,
)
from tracegrade_scorers.gate.results import Attempt, CaseResults, Failure
from tracegrade_scorers.grading.grade import is_design_problem
from tracegrade_scorers.statistics import formulas
from tracegrade_scorers.statistics.formulas import mean, mean_of_known

FLAKY_AT = 0.9
_FAILURES_SHOWN = 5
_CALLS_SHOWN = 60
_LONGEST_TEXT = 2000


def summarize(result: CaseResults) -> CaseSummary:
    attempts = result.attempts
    runs, successes = len(attempts), result.successes
    rate = successes / runs
    paths = Counter(attempt.path for attempt in attempts).most_common()
    won = Counter(attempt.path for attempt in attempts if attempt.success)
    consistency = paths[0][1] / runs
    durations = [attempt.duration_ms for attempt in attempts if attempt.duration_ms is not None]
    duration, duration_variance = mean(durations), formulas.variance(durations)
    stability = formulas.duration_stability(duration, duration_variance)
    cost = mean_cost(lambda part: mean(getattr(attempt.cost, part) for attempt in attempts))
    flags = {flag for attempt in attempts for flag in attempt.flags} - {"over_3x"}
    flags |= {"over_3x"} if is_design_problem(cost["ratio"]) else set()
    flags |= {"unreliable"} if rate <= FLAKY_AT else set()
    return {
        "id": result.id,
        "tags": result.tags,
        "critical": result.critical,
        "must_pass": result.must_pass,
        "fingerprint": result.fingerprint,
        "expected_steps": result.expected_steps,
        "runs": runs,
        "successes": successes,
        "success_rate": rate,
        "success_interval": formulas.wilson(rate, runs),
        "path_consistency": consistency,
        "reliability": formulas.reliability(rate, consistency, stability),
        "duration_ms": duration,
        "duration_variance": duration_variance,
        "duration_stability": stability,
        "pass_hat_k": {str(k): formulas.pass_hat_k(successes, runs, k) for k in _sizes(runs)},
        "pass_at_k": {str(k): formulas.pass_at_k(successes, runs, k) for k in _sizes(runs)},
        "cost": cost,
        "input_tokens": mean(attempt.input_tokens for attempt in attempts),
        "output_tokens": mean(attempt.output_tokens for attempt in attempts),
        "retries": mean(attempt.retries for attempt in attempts),
        "loops": sum(attempt.loops for attempt in attempts),
        "human_interventions": mean(attempt.human_interventions for attempt in attempts),
        "quality_score": mean_of_known(attempt.quality for attempt in attempts),
        "partial_credit": partial_credit([attempt.credit for attempt in attempts]),
        "flags": sorted(flags),
        "paths": [{"path": list(path), "runs": n, "share": n / runs, "successes": won[path]} for path, n in paths],
        "failures": _failures(attempts),
    }


def _sizes(runs: int) -> range:
    return range(1, min(runs, 50) + 1)


def mean_cost(mean_of: Callable[[CostPart], float | None]) -> MeanCost:
    total, ideal = mean_of("total"), mean_of("ideal")
    ratio = None if total is None or ideal is None or (total and not ideal) else total / ideal if ideal else 1.0
    return {
        "total": total,
        "input": mean_of("input"),
        "output": mean_of("output"),
        "ideal": ideal,
        "waste": mean_of("waste"),
        "retry": mean_of("retry"),
        "failed_tool": mean_of("failed_tool"),
        "redundant": mean_of("redundant"),
        "carried": mean_of("carried"),
        "ratio": ratio,
    }


def partial_credit(credits: Sequence[Mapping[str, float | None]]) -> PartialCredit:
    return {part: mean_of_known(credit.get(part) for credit in credits) for part in ("tools", "order", "entities")}


def summarize_scenario(result: CaseResults) -> ScenarioSummary:
    summary = summarize(result)
    duration = summary["duration_ms"]
    points = Counter((a.failure.turn, a.failure.step) for a in result.attempts if a.failure)
    used = mean(
        None if a.input_tokens is None or a.output_tokens is None else a.input_tokens + a.output_tokens
        for a in result.attempts
    )
    return {
        **summary,
        "scenario_id": result.id,
        "success": result.successes == len(result.attempts),
        "human_baseline_ms": result.human_baseline_ms,
        "speedup_over_human": result.human_baseline_ms / duration if result.human_baseline_ms and duration else None,
        "token_efficiency": result.optimal_tokens / used if result.optimal_tokens and used else None,
        "failure_point": next((FailurePoint(turn=turn, step=step) for (turn, step), _ in points.most_common(1)), None),
    }


def _failures(attempts: Sequence[Attempt]) -> list[FailureExample]:
    """One example of each way in which the runs failed, the most common first."""
    ways: dict[object, list[tuple[str, Failure]]] = {}
    for attempt in attempts:
        if failure := attempt.failure:
            way = (failure.turn, *((miss.kind, miss.message[:24]) for miss in failure.misses))
            ways.setdefault(way, []).append((attempt.trace_id, failure))
    commonest = sorted(ways.values(), key=len, reverse=True)[:_FAILURES_SHOWN]
    return [_example(alike) for alike in commonest]


def _example(alike: list[tuple[str, Failure]]) -> FailureExample:
    """Runs that fail in one way may still differ in their details. The example has the commonest of those."""
    details = [(*(miss.message for miss in one.misses), *(call.tool for call in one.actions)) for _, one in alike]
    [(commonest, identical)] = Counter(details).most_common(1)
    trace_id, failure = alike[details.index(commonest)]
    return {
        "runs": len(alike),
        "identical_runs": identical,
        "trace_id": trace_id,
        "trace_ids": [each for each, _ in alike],
        "turn": failure.turn,
        "first_wrong_step": failure.step,
        "reasons": [_cut(miss.message) for miss in failure.misses],
        "kinds": [miss.kind for miss in failure.misses],
        "input": failure.input and _cut(failure.input),
        "output": failure.output and _cut(failure.output),
        "expected": failure.expected,
        "actual": [{"tool": a.tool, "arguments": a.arguments, "ok": a.ok} for a in failure.actions[:_CALLS_SHOWN]],
    }


def _cut(text: str) -> str:
    return text[:_LONGEST_TEXT].encode(errors="replace").decode()

"""The report's entry for one case or scenario."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tracegrade_scorers.gate.results import Attempt, CaseResults, Failure
from tracegrade_scorers.statistics import formulas
from tracegrade_scorers.statistics.formulas import mean, mean_of_known

COST_PARTS = ("total", "input", "output", "ideal", "waste", "retry", "failed_tool", "redundant", "carried")
FLAKY_AT = 0.9
DESIGN_PROBLEM_RATIO = 3
_FAILURES_SHOWN = 5
_CALLS_SHOWN = 60
_LONGEST_TEXT = 2000


def summarize(tally: CaseResults) -> dict[str, Any]:
    attempts = tally.attempts
    runs, successes = len(attempts), tally.successes
    rate = successes / runs
    paths = Counter(attempt.path for attempt in attempts).most_common()
    won = Counter(attempt.path for attempt in attempts if attempt.success)
    consistency = paths[0][1] / runs
    durations = [attempt.duration_ms for attempt in attempts if attempt.duration_ms is not None]
    duration, duration_variance = mean(durations), formulas.variance(durations)
    stability = formulas.duration_stability(duration, duration_variance)
    cost = with_ratio({part: mean(getattr(attempt.cost, part) for attempt in attempts) for part in COST_PARTS})
    flags = {flag for attempt in attempts for flag in attempt.flags} - {"over_3x"}
    flags |= {"over_3x"} if (cost["ratio"] or 0) > DESIGN_PROBLEM_RATIO else set()
    flags |= {"unreliable"} if rate <= FLAKY_AT else set()
    summary = {
        "id": tally.id,
        "tags": tally.tags,
        "critical": tally.critical,
        "must_pass": tally.must_pass,
        "fingerprint": tally.fingerprint,
        "expected_steps": tally.expected_steps,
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
    return summary | _scenario_fields(tally, duration) if tally.kind == "scenario" else summary


def _sizes(runs: int) -> range:
    return range(1, min(runs, 50) + 1)


def with_ratio(cost: dict[str, float | None]) -> dict[str, float | None]:
    total, ideal = cost["total"], cost["ideal"]
    if total is None or ideal is None or (total and not ideal):
        return cost | {"ratio": None}
    return cost | {"ratio": total / ideal if ideal else 1.0}


def partial_credit(credits: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    return {part: mean_of_known(credit.get(part) for credit in credits) for part in ("tools", "order", "entities")}


def _scenario_fields(tally: CaseResults, duration: float | None) -> dict[str, Any]:
    points = Counter((a.failure.turn, a.failure.step) for a in tally.attempts if a.failure)
    used = mean(
        None if a.input_tokens is None or a.output_tokens is None else a.input_tokens + a.output_tokens
        for a in tally.attempts
    )
    return {
        "scenario_id": tally.id,
        "success": tally.successes == len(tally.attempts),
        "human_baseline_ms": tally.human_baseline_ms,
        "speedup_over_human": tally.human_baseline_ms / duration if tally.human_baseline_ms and duration else None,
        "token_efficiency": tally.optimal_tokens / used if tally.optimal_tokens and used else None,
        "failure_point": dict(zip(("turn", "step"), points.most_common(1)[0][0], strict=True)) if points else None,
    }


def _failures(attempts: Sequence[Attempt]) -> list[dict[str, Any]]:
    """One example of each way in which the runs failed, the commonest first."""
    ways: dict[object, list[tuple[str, Failure]]] = {}
    for attempt in attempts:
        if failure := attempt.failure:
            way = (failure.turn, *((miss.kind, miss.message[:24]) for miss in failure.misses))
            ways.setdefault(way, []).append((attempt.trace_id, failure))
    commonest = sorted(ways.values(), key=len, reverse=True)[:_FAILURES_SHOWN]
    return [{"runs": len(alike), "trace_id": alike[0][0], **_described(alike[0][1])} for alike in commonest]


def _described(failure: Failure) -> dict[str, Any]:
    return {
        "turn": failure.turn,
        "first_wrong_step": failure.step,
        "reasons": [_cut(miss.message) for miss in failure.misses],
        "kinds": [miss.kind for miss in failure.misses],
        "input": _cut(failure.input),
        "output": _cut(failure.output),
        "expected": failure.expected,
        "actual": [{"tool": a.tool, "arguments": a.arguments, "ok": a.ok} for a in failure.actions[:_CALLS_SHOWN]],
    }


def _cut(text: str | None) -> str | None:
    return text and text[:_LONGEST_TEXT].encode(errors="replace").decode()

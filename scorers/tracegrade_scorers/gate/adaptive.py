"""Decides which tasks are worth repeating: those on which a gate that could still go either way depends."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tracegrade_scorers.gate.baseline import Baseline
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.gate.thresholds import CRITICAL_GATE, GATES, holds
from tracegrade_scorers.metrics import METRICS, SIGNAL_RATES, Metric
from tracegrade_scorers.statistics.formulas import duration_stability, mean, reliability, variance

FEWEST_ROUNDS = 3
# Standard errors between the estimate and the threshold. High, since the question is asked again after every round.
_CERTAINTY = 3.2
_ONE_SIDED_95 = 1.645


@dataclass
class _Outlook:
    results: Sequence[CaseResults]
    passes: bool | None  # None while it could go either way


def worth_repeating(
    results: Sequence[CaseResults], limits: dict[str, float], iterations: int, baseline: Baseline | None = None
) -> list[CaseResults]:
    attempts = [attempt for result in results for attempt in result.attempts]
    if min(len(result.attempts) for result in results) < FEWEST_ROUNDS or any(a.undecided for a in attempts):
        return list(results)
    outlooks = list(_outlooks(results, limits, iterations, baseline))
    if any(outlook.passes is False for outlook in outlooks):
        return []
    open_ids = {result.id for outlook in outlooks if outlook.passes is None for result in outlook.results}
    return [result for result in results if result.id in open_ids]


def _outlooks(
    results: Sequence[CaseResults], limits: dict[str, float], iterations: int, baseline: Baseline | None
) -> Iterator[_Outlook]:
    for name, limit in limits.items():
        gate = GATES[name]
        own = [one for one in results if gate.layer in (None, one.kind) and (one.critical or name != CRITICAL_GATE)]
        for group in ([result] for result in own) if gate.of_task else [own]:
            yield _Outlook(group, _foresee(gate.metric, limit, group, iterations))
    for result in results:
        if result.must_pass:
            yield _Outlook([result], None if result.successes == len(result.attempts) else False)
    if baseline:
        yield _against_baseline([result for result in results if result.id in baseline], baseline, iterations)


def _foresee(metric: Metric, limit: float, results: Sequence[CaseResults], iterations: int) -> bool | None:
    if metric.name == "reliability":
        return _foresee_reliability(limit, results, iterations)
    if metric.name == "p95_duration_ms":
        slow = _values(results, lambda a: a.duration_ms is None or a.duration_ms > limit)
        return _clear(metric, 0.05, slow, _coin_variance(slow), iterations)
    if signal := next((name for name, rate in SIGNAL_RATES.items() if rate is metric), None):
        shown = _values(results, lambda attempt: attempt.shows(signal) is not False)
        return _clear(metric, limit, shown, _coin_variance(shown), iterations)
    if metric.higher_is_better:
        successes = _values(results, lambda attempt: attempt.success)
        return _clear(metric, limit, successes, _coin_variance(successes), iterations)
    if metric.needs_prices and any(a.cost.total is None for result in results for a in result.attempts):
        return False
    measures: dict[str, tuple[Callable[[Attempt], float], float]] = {
        "cost_per_task": (lambda a: a.cost.total or 0, limit),
        "cost_ratio": (lambda a: (a.cost.total or 0) - limit * (a.cost.ideal or 0), 0),
        "retries_per_task": (lambda a: a.retries, limit),
        "interventions_per_task": (lambda a: a.human_interventions, limit),
    }
    measure, bound = measures[metric.name]
    values = _values(results, measure)
    # A few runs that agree prove little, so the spread also counts two made-up runs that differ by a typical amount.
    typical = 2 * (mean(a.cost.total for t in results for a in t.attempts) or 0) if metric.needs_prices else 1
    spread = (mean(map(variance, values)) or 0) + 2 * typical**2 / (sum(map(len, values)) + 4)
    return _clear(metric, bound, values, spread, iterations)


def _foresee_reliability(limit: float, results: Sequence[CaseResults], iterations: int) -> bool | None:
    values, usual = [], []
    for result in results:
        path, count = Counter(attempt.path for attempt in result.attempts).most_common(1)[0]
        durations = [attempt.duration_ms or 0 for attempt in result.attempts]
        factor = reliability(1, count / len(durations), duration_stability(mean(durations), variance(durations)))
        values.append([factor * attempt.success for attempt in result.attempts])
        usual.append([float(attempt.success and attempt.path == path) for attempt in result.attempts])
    spread = max(_coin_variance(usual), _coin_variance(_values(results, lambda attempt: attempt.success)))
    metric = METRICS["reliability"]
    passes = _clear(metric, limit, values, spread, iterations)
    # Few runs overstate consistency: the most common path among three runs has at least a third.
    overstated = 0.15 * (1 - (mean(map(mean, usual)) or 0))
    return None if passes and not _clear(metric, limit + overstated, values, spread, iterations) else passes


def _against_baseline(results: Sequence[CaseResults], baseline: Baseline, iterations: int) -> _Outlook:
    """Only a pass is predicted. Declaring a regression early would push false alarms above the test's 5%."""
    earlier = [baseline[result.id] for result in results]
    rates = [task.successes / task.runs for task in earlier]
    spread = sum(
        rate * (1 - rate) * (1 / task.runs + 1 / iterations) for rate, task in zip(rates, earlier, strict=True)
    )
    lowest = (sum(rates) - _ONE_SIDED_95 * math.sqrt(spread)) / len(rates)
    return _Outlook(results, _foresee(METRICS["success_rate"], lowest, results, iterations) or None)


def _values(results: Sequence[CaseResults], measure: Callable[[Attempt], float]) -> list[list[float]]:
    return [[float(measure(attempt)) for attempt in result.attempts] for result in results]


def _coin_variance(values: list[list[float]]) -> float:
    """Of the pooled rate, pulled towards a half. It is at least the mean variance within tasks."""
    rate = (sum(map(sum, values)) + 2) / (sum(map(len, values)) + 4)
    return rate * (1 - rate)


def _clear(metric: Metric, limit: float, values: list[list[float]], spread: float, iterations: int) -> bool | None:
    """Whether the mean after all iterations will hold. It differs from today's only through the runs still to come."""
    now = mean(map(mean, values)) or 0
    error = math.sqrt(sum(spread * (1 / len(own) - 1 / iterations) for own in values)) / len(values)
    return holds(now, limit, is_floor=metric.higher_is_better) if abs(now - limit) >= _CERTAINTY * error else None

"""Decides which tasks are worth repeating: those on which a gate that could still go either way depends."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tracegrade_scorers.gate.baseline import Baseline
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.gate.thresholds import CRITICAL_GATE, LAYERS, holds
from tracegrade_scorers.statistics.formulas import duration_stability, mean, reliability, variance

FEWEST_ROUNDS = 3
# Standard errors between the estimate and the threshold. High, since the question is asked again after every round.
_CERTAINTY = 3.2
_ONE_SIDED_95 = 1.645


@dataclass
class _Outlook:
    tallies: Sequence[CaseResults]
    passes: bool | None  # None while it could go either way


def worth_repeating(
    tallies: Sequence[CaseResults], limits: dict[str, float], iterations: int, baseline: Baseline | None = None
) -> list[CaseResults]:
    attempts = [attempt for tally in tallies for attempt in tally.attempts]
    if min(len(tally.attempts) for tally in tallies) < FEWEST_ROUNDS or any(a.undecided for a in attempts):
        return list(tallies)
    outlooks = list(_outlooks(tallies, limits, iterations, baseline))
    if any(outlook.passes is False for outlook in outlooks):
        return []
    open_ids = {tally.id for outlook in outlooks if outlook.passes is None for tally in outlook.tallies}
    return [tally for tally in tallies if tally.id in open_ids]


def _outlooks(
    tallies: Sequence[CaseResults], limits: dict[str, float], iterations: int, baseline: Baseline | None
) -> Iterator[_Outlook]:
    for name, limit in limits.items():
        own = [t for t in tallies if t.kind == LAYERS.get(name, t.kind) and (t.critical or name != CRITICAL_GATE)]
        for group in ([tally] for tally in own) if name in ("minSuccessRate", "maxCostRatio") else [own]:
            yield _Outlook(group, _foresee(name, limit, group, iterations))
    for tally in tallies:
        if tally.must_pass:
            yield _Outlook([tally], None if tally.successes == len(tally.attempts) else False)
    if baseline:
        yield _against_baseline([tally for tally in tallies if tally.id in baseline], baseline, iterations)


def _foresee(name: str, limit: float, tallies: Sequence[CaseResults], iterations: int) -> bool | None:
    if name == "minReliability":
        return _foresee_reliability(limit, tallies, iterations)
    if name == "maxP95DurationMs":
        slow = _values(tallies, lambda a: a.duration_ms is None or a.duration_ms > limit)
        return _clear("max", 0.05, slow, _coin_variance(slow), iterations)
    if name.startswith("min"):
        successes = _values(tallies, lambda attempt: attempt.success)
        return _clear(name, limit, successes, _coin_variance(successes), iterations)
    if "Cost" in name and any(a.cost.total is None for tally in tallies for a in tally.attempts):
        return False
    measures: dict[str, tuple[Callable[[Attempt], float], float]] = {
        "maxCostPerTask": (lambda a: a.cost.total or 0, limit),
        "maxCostRatio": (lambda a: (a.cost.total or 0) - limit * (a.cost.ideal or 0), 0),
        "maxRetriesPerTask": (lambda a: a.retries, limit),
        "maxHumanInterventionsPerScenario": (lambda a: a.human_interventions, limit),
    }
    measure, bound = measures[name]
    values = _values(tallies, measure)
    # A few runs that agree prove little, so the spread also counts two made-up runs that differ by a typical amount.
    typical = 2 * (mean(a.cost.total for t in tallies for a in t.attempts) or 0) if "Cost" in name else 1
    spread = (mean(map(variance, values)) or 0) + 2 * typical**2 / (sum(map(len, values)) + 4)
    return _clear(name, bound, values, spread, iterations)


def _foresee_reliability(limit: float, tallies: Sequence[CaseResults], iterations: int) -> bool | None:
    values, usual = [], []
    for tally in tallies:
        path, count = Counter(attempt.path for attempt in tally.attempts).most_common(1)[0]
        durations = [attempt.duration_ms or 0 for attempt in tally.attempts]
        factor = reliability(1, count / len(durations), duration_stability(mean(durations), variance(durations)))
        values.append([factor * attempt.success for attempt in tally.attempts])
        usual.append([float(attempt.success and attempt.path == path) for attempt in tally.attempts])
    spread = max(_coin_variance(usual), _coin_variance(_values(tallies, lambda attempt: attempt.success)))
    passes = _clear("min", limit, values, spread, iterations)
    # Few runs overstate consistency: the commonest path of three has at least a third.
    overstated = 0.15 * (1 - (mean(map(mean, usual)) or 0))
    return None if passes and not _clear("min", limit + overstated, values, spread, iterations) else passes


def _against_baseline(tallies: Sequence[CaseResults], baseline: Baseline, iterations: int) -> _Outlook:
    """Only a pass is foreseen. Calling a regression early would spend the test's 5% of false alarms more than once."""
    earlier = [baseline[tally.id] for tally in tallies]
    rates = [task.successes / task.runs for task in earlier]
    spread = sum(
        rate * (1 - rate) * (1 / task.runs + 1 / iterations) for rate, task in zip(rates, earlier, strict=True)
    )
    lowest = (sum(rates) - _ONE_SIDED_95 * math.sqrt(spread)) / len(rates)
    return _Outlook(tallies, _foresee("min", lowest, tallies, iterations) or None)


def _values(tallies: Sequence[CaseResults], measure: Callable[[Attempt], float]) -> list[list[float]]:
    return [[float(measure(attempt)) for attempt in tally.attempts] for tally in tallies]


def _coin_variance(values: list[list[float]]) -> float:
    """Of the pooled rate, pulled towards a half. It is at least the mean variance within tasks."""
    rate = (sum(map(sum, values)) + 2) / (sum(map(len, values)) + 4)
    return rate * (1 - rate)


def _clear(name: str, limit: float, values: list[list[float]], spread: float, iterations: int) -> bool | None:
    """Whether the mean after all iterations will hold. It differs from today's only through the runs still to come."""
    now = mean(map(mean, values)) or 0
    error = math.sqrt(sum(spread * (1 / len(own) - 1 / iterations) for own in values)) / len(values)
    return holds(name, now, limit) if abs(now - limit) >= _CERTAINTY * error else None

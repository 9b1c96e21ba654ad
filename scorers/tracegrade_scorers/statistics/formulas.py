"""The formulas behind reliability, intervals and the comparison with a baseline."""

import math
from collections.abc import Iterable, Sequence

Z_95 = 1.959964


def total(values: Iterable[float | None]) -> float | None:
    """Unknown if any of them is."""
    listed = list(values)
    return None if None in listed else math.fsum(filter(None, listed))


def mean(values: Iterable[float | None]) -> float | None:
    """None if there are no values or any is unknown."""
    listed = list(values)
    return math.fsum(filter(None, listed)) / len(listed) if listed and None not in listed else None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    return mean(value for value in values if value is not None)


def variance(values: Sequence[float]) -> float | None:
    if len(values) < 2:
        return None
    centre = math.fsum(values) / len(values)
    return math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1)


def percentile(values: Sequence[float], share: float) -> float | None:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else None


def wilson(rate: float, units: int) -> list[float]:
    spread = Z_95**2 / units
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return [min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half))]


def agresti_coull(rate: float, units: float) -> list[float]:
    """A little wider than Wilson's interval, which misses too often where only one or two events are seen."""
    padded = units + Z_95**2
    centre = (rate * units + Z_95**2 / 2) / padded
    half = Z_95 * math.sqrt(centre * (1 - centre) / padded)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def interval_over_cases(rates: Sequence[float], runs: int) -> list[float] | None:
    """Runs of one case are alike, so the case is the unit. Bernoulli variance is the maximum, so Wilson holds."""
    rate = mean(rates)
    return None if rate is None else wilson(rate, len(rates) if len(rates) > 1 else runs)


def pass_hat_k(successes: int, runs: int, k: int) -> float:
    """The chance that k runs all succeed."""
    return math.comb(successes, k) / math.comb(runs, k)


def pass_at_k(successes: int, runs: int, k: int) -> float:
    """The chance that at least one of k runs succeeds."""
    return 1 - pass_hat_k(runs - successes, runs, k)


def duration_stability(mean_ms: float | None, variance_ms: float | None) -> float | None:
    if mean_ms is None or variance_ms is None:
        return None
    return 1 / (1 + math.sqrt(variance_ms) / max(mean_ms, 1000))


def reliability(success_rate: float, path_consistency: float | None, stability: float | None) -> float:
    terms = [(w, term) for w, term in ((0.5, 1.0), (0.3, path_consistency), (0.2, stability)) if term is not None]
    return success_rate * math.fsum(weight * term for weight, term in terms) / math.fsum(w for w, _ in terms)


def chance_of_fall(strata: Iterable[tuple[int, int, int, int]]) -> float:
    """The exact one-sided p-value of permuting runs within each case.

    A stratum is (successes before, runs before, successes now, runs now). If nothing changed, the successes that fall
    to the new runs are hypergeometric in each case; their total is the statistic.
    """
    chances, lowest, observed = [1.0], 0, 0
    for successes_before, runs_before, successes_now, runs_now in strata:
        successes, runs = successes_before + successes_now, runs_before + runs_now
        fewest, ways = max(0, successes - runs_before), math.comb(runs, runs_now)
        own = [
            math.comb(successes, count) * math.comb(runs - successes, runs_now - count) / ways
            for count in range(fewest, min(successes, runs_now) + 1)
        ]
        summed = [0.0] * (len(chances) + len(own) - 1)
        for offset, weight in enumerate(own):
            for position, chance in enumerate(chances, offset):
                summed[position] += weight * chance
        kept = [position for position, chance in enumerate(summed) if chance > 1e-18]
        chances = summed[kept[0] : kept[-1] + 1]
        lowest += fewest + kept[0]
        observed += successes_now
    return min(1.0, math.fsum(chances[: max(0, observed - lowest + 1)]))


def chance_of_rise(total_change: float, samples: Sequence[tuple[float | None, int]]) -> float | None:
    """The one-sided p-value of a sum of differences between means, from each mean's variance and number of runs.

    With few runs the variances are rough, so this uses Student's t with Welch's degrees of freedom.
    """
    parts = [(spread / runs, runs - 1) for spread, runs in samples if spread is not None and runs > 1]
    if not parts or len(parts) < len(samples):
        return None
    if not (noise := math.fsum(part for part, _ in parts)):
        return 0.5 if total_change == 0 else float(total_change < 0)
    freedom = noise**2 / math.fsum(part**2 / degrees for part, degrees in parts)
    # Wallace's approximation of t by a normal deviate.
    z = math.sqrt(freedom * math.log1p(total_change**2 / noise / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return math.erfc(math.copysign(z, total_change) / math.sqrt(2)) / 2


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected for the number of comparisons, in the same order."""
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(ranked):
        corrected[place] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected

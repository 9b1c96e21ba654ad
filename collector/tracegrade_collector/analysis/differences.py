"""The difference between two weighted samples, with its interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from tracegrade_collector.store.queries.metrics import Sample
from tracegrade_scorers.statistics.formulas import Z_95

_NORMAL = NormalDist()


@dataclass(frozen=True)
class Difference:
    before: float
    after: float
    interval: tuple[float, float]  # 95%, of after - before
    p_rise: float  # one-sided

    @property
    def p_fall(self) -> float:
        return 1 - self.p_rise


def difference(before: Sample, after: Sample, is_rate: bool) -> Difference | None:
    if before.mean is None or after.mean is None:
        return None
    (old, old_variance), (new, new_variance) = (_rate(s) if is_rate else _mean(s) for s in (before, after))
    change, plain = new - old, after.mean - before.mean
    error = max(math.sqrt(old_variance + new_variance), 1e-9 * max(abs(old), abs(new)), 1e-300)
    p_rise = _NORMAL.cdf(-change / error) if change * plain > 0 else 0.5
    interval = min(change - Z_95 * error, plain), max(change + Z_95 * error, plain)
    return Difference(before.mean, after.mean, interval, p_rise)


def _mean(sample: Sample) -> tuple[float, float]:
    """With the linearised variance of a ratio of weighted sums."""
    mean = sample.wx / sample.w
    squares = max(0.0, sample.wwxx - 2 * mean * sample.wwx + mean**2 * sample.ww)
    return mean, squares / sample.w**2 * sample.units / max(1, sample.units - 1)


def _rate(sample: Sample) -> tuple[float, float]:
    """After Agresti and Caffo: one more of each outcome, so that a rate of 0 or 1 is not taken for certain."""
    rate, variance = _mean(sample)
    size = rate * (1 - rate) / variance if variance > 1e-15 else sample.w**2 / sample.ww
    size = min(size, sample.w)
    adjusted = (rate * size + 1) / (size + 2)
    return adjusted, adjusted * (1 - adjusted) / (size + 2)

"""The share of tasks that fail, from reviews of a random sample of them.

Tasks are split into those that a check flagged and the rest, and each part's rate comes from its own reviews. So a
check can narrow the interval, but cannot bias the estimate. Grafana's panel repeats this arithmetic in SQL.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracegrade_scorers.statistics.formulas import Z_95, agresti_coull

FEWEST_REVIEWS = 20
FEWEST_IN_STRATUM = 3  # with fewer on either side, flagged tasks and the rest are taken together
LEAST_COVERED = 1 / 3
LEAST_CHANCE = 0.1  # of the mean chance; below it, the reviews say next to nothing about a task


class TaskGroup(NamedTuple):
    """Stored tasks that are alike for the estimate."""

    flagged: bool
    weight: float  # how many tasks each stands for under the collector's sampling
    chance: float  # of having been drawn and reviewed
    failed: bool | None  # None unless they were drawn and reviewed
    stored: float = 1


@dataclass(frozen=True)
class Estimate:
    """`covered` tasks had a real chance of being reviewed. The interval allows for any outcome among the others."""

    tasks: float
    covered: float
    reviewed: int
    rate: float | None = None
    low: float | None = None
    high: float | None = None
    reviews_to_halve: int | None = None


class _Stratum(NamedTuple):
    tasks: float
    rate: float
    units: float  # the size of a simple random sample that would be as precise


def estimate_failure_rate(groups: Sequence[TaskGroup]) -> Estimate:
    tasks, reviewed = _tasks(groups), _reviews(groups)
    least = LEAST_CHANCE * reviewed / tasks if tasks else 0
    kept = [group for group in groups if group.chance > least * group.weight]
    covered = _tasks(kept)
    if _reviews(kept) < FEWEST_REVIEWS or covered < LEAST_COVERED * tasks:
        return Estimate(tasks, covered, reviewed)
    sides = [[group for group in kept if group.flagged == flagged] for flagged in (True, False)]
    strata = list(map(_stratum, sides if min(map(_reviews, sides)) >= FEWEST_IN_STRATUM else [kept]))
    stored = covered**2 / sum(group.stored * group.weight**2 for group in kept)
    rate, low, high = _combined(strata, stored)
    more = _reviews(kept) * (_growth_to_halve(strata, stored) - 1)
    share = covered / tasks
    low, high = share * low, min(1.0, share * high + 1 - share)
    return Estimate(tasks, covered, reviewed, rate, low, high, 10 * math.ceil(more / 10))


def _tasks(groups: Sequence[TaskGroup]) -> float:
    return math.fsum(group.stored * group.weight for group in groups)


def _reviews(groups: Sequence[TaskGroup]) -> int:
    return round(sum(group.stored for group in groups if group.failed is not None))


def _stratum(groups: Sequence[TaskGroup]) -> _Stratum:
    """Unequal chances cost precision. The sample can hide that by luck, so the whole stratum is asked too."""
    seen = [(group.stored, group.weight / group.chance, group.failed) for group in groups if group.failed is not None]
    tasks, total = _tasks(groups), sum(count * weight for count, weight, _ in seen)
    rate = sum(count * weight for count, weight, failed in seen if failed) / total
    in_sample = total**2 / sum(count * weight**2 for count, weight, _ in seen)
    expected = sum(group.stored * group.chance for group in groups)
    by_design = tasks**2 / sum(group.stored * group.weight**2 / group.chance for group in groups)
    return _Stratum(tasks, rate, min(in_sample, by_design * _reviews(groups) / expected))


def _combined(strata: Sequence[_Stratum], stored: float, growth: float = 1) -> tuple[float, float, float]:
    """The rate and its interval. The strata's own intervals are added in squares (Zou and Donner's MOVER)."""
    tasks = sum(stratum.tasks for stratum in strata)
    rate = sum(stratum.tasks * stratum.rate for stratum in strata) / tasks
    units = max(stored, growth * sum(stratum.units for stratum in strata))
    # The share of flagged tasks is itself only a sample of what the agent does.
    below = above = Z_95**2 * sum(each.tasks / tasks * (each.rate - rate) ** 2 for each in strata) / units
    for stratum in strata:
        low, high = agresti_coull(stratum.rate, growth * stratum.units)
        below += (stratum.tasks / tasks * (stratum.rate - low)) ** 2
        above += (stratum.tasks / tasks * (high - stratum.rate)) ** 2
    return rate, max(0.0, rate - math.sqrt(below)), min(1.0, rate + math.sqrt(above))


def _growth_to_halve(strata: Sequence[_Stratum], stored: float) -> float:
    """By what factor the reviews must grow, if the rates stay as they are."""

    def width(growth: float) -> float:
        _, low, high = _combined(strata, stored, growth)
        return high - low

    growth, wanted = 1.0, width(1) / 2
    while width(growth) > wanted:
        growth *= 1.02
    return growth

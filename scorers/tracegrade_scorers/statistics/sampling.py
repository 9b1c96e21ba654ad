"""Draws tasks for review at random, with known chances.

Each task has a `size`, and waits a random time that is exponential at that rate. A queue lists the tasks in the order
in which their waits end. So any first part of a queue is a fair sample too, and after a time `t` a task has been drawn
with the chance `1 - exp(-size * t)`. The product `size * t` is its *exposure*, which adds up over queues.
"""

import math
from collections.abc import Mapping

_FLAGGED_SHARE = 0.25
_MOST_BOOST = 4
_WHOLE_POOL = 1e9  # a time by which every wait has ended


def flagged_boost(flagged: float, clear: float) -> float:
    """How much likelier a flagged task is to be drawn, so that rare flags get enough reviews to be measured."""
    wanted = _FLAGGED_SHARE / (1 - _FLAGGED_SHARE) * clear / flagged if flagged else 1
    return min(max(wanted, 1), _MOST_BOOST)


def draw_times(sizes: Mapping[float, int], draws: int) -> list[float]:
    """The times by which 1, 2, ... `draws` tasks are expected to be drawn. `sizes` counts the tasks of each size."""
    pool, time, times = sum(sizes.values()), 0.0, []
    for drawn in range(1, min(draws + 1, pool)):
        for _ in range(100):  # Newton's method, which approaches from below because the curve is concave
            waiting = {size: count * math.exp(-size * time) for size, count in sizes.items()}
            if (missing := drawn - pool + sum(waiting.values())) < 1e-6:
                break
            time += missing / sum(size * count for size, count in waiting.items())
        times.append(time)
    return [*times, _WHOLE_POOL] if 0 < pool <= draws else times

"""The estimate in words, for the pages and the terminal alike."""

import math
from collections.abc import Iterator

from tracegrade._shared.formatting import counted, percent
from tracegrade_collector.analysis.outcome.fields import Accuracy, FailureRate
from tracegrade_scorers.statistics.failure_rate import FEWEST_REVIEWS


def rough_percent(share: float) -> str:
    """An estimate has no use for decimals, except where it would round to none or all."""
    return percent(math.floor(share * 100 + 0.5 + 1e-9) / 100 if 0.01 <= share <= 0.99 else share)


def rough_range(low: float, high: float) -> str:
    """Rounded outwards."""
    return f"{math.floor(low * 100 + 1e-9)} to {math.ceil(high * 100 - 1e-9)}%"


def headline(rate: FailureRate) -> str:
    if rate["failure_rate"] is None or rate["low"] is None or rate["high"] is None:
        return "The failure rate is not known yet." if rate["tasks"] else "There are no tasks."
    estimate, interval = rough_percent(rate["failure_rate"]), rough_range(rate["low"], rate["high"])
    return f"An estimated {estimate} of tasks fail ({interval}), from {counted(rate['reviewed'], 'review')}."


def notes(rate: FailureRate, hand_picked: int, skipped: int) -> Iterator[str]:
    if not rate["tasks"]:
        return
    tasks, missed = counted(rate["tasks"], "task"), round(rate["tasks"] - rate["covered"])
    if rate["failure_rate"] is None:
        errors = "" if rate["error_rate"] is None else f" The error rate is {percent(rate['error_rate'])}."
        yield (
            f"Of {tasks}, {round(rate['flagged']):,} had an error, a signal or a failed score.{errors} "
            "A wrong answer often has none of these."
        )
        if (needed := FEWEST_REVIEWS - rate["reviewed"]) > 0:
            so_far = f"{needed} more" if rate["reviewed"] else "none is done yet"
            yield f"An estimate takes {FEWEST_REVIEWS} reviews of tasks drawn at random ({so_far})."
        else:
            yield f"The reviews stand for only {round(rate['covered']):,} of {tasks}. Draw a queue from all of them."
    elif missed:
        yield (
            f"The queues reviewed so far missed {missed:,} of {tasks}, which came later or lay outside their filters. "
            "The interval allows for any outcome among those. A new queue would cover them."
        )
    elif rate["reviewed"] < rate["tasks"]:
        more, left = rate["reviews_to_halve"] or 0, round(rate["tasks"] - rate["reviewed"])
        short = f", and this period has only {counted(left, 'task')} left" if more > left else ""
        yield f"About {counted(more, 'more review')} would halve the interval{short}."
    if hand_picked:
        yield f"Left out: {counted(hand_picked, 'review')} of tasks that were picked by hand, which would bias it."
    if skipped:
        yield f"Left out: {counted(skipped, 'skipped task')}. If those are the hard ones, the true rate is higher."


def trust(measured: Accuracy | None) -> str:
    """What stands beside a judge's rate."""
    if not (measured and measured["checked"]):
        return "not checked against reviews"
    kappa = "" if measured["kappa"] is None else f", kappa {measured['kappa']:.2f}"
    return f"checked against {counted(measured['reviewed'], 'review')}{kappa}"

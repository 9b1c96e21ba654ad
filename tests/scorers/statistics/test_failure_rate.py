import math

import pytest
from pytest import approx

from benchmarks.outcome_simulation import CONDITIONS, simulate
from tracegrade_scorers.statistics.agreement import Pair, agreement
from tracegrade_scorers.statistics.failure_rate import TaskGroup, estimate_failure_rate
from tracegrade_scorers.statistics.sampling import draw_times

TRIALS = 40


def sample(failed, passed, tasks=10_000, flagged=False, weight=1):
    chance = (failed + passed) / tasks
    counts = {True: failed, False: passed, None: tasks - failed - passed}
    return [TaskGroup(flagged, weight, chance, verdict, count) for verdict, count in counts.items()]


@pytest.mark.parametrize("name", CONDITIONS)
def test_the_interval_covers_the_truth(name):
    """The quick version of the benchmark. A true 95% falls below this limit once in 300 seeds."""
    result = simulate(name, TRIALS, smaller=4)
    assert result.coverage >= 0.85
    if not name.startswith("No second queue"):  # there only the interval speaks for the later tasks
        assert abs(result.bias) < 3 * result.width / 3.92 / math.sqrt(TRIALS)


def test_a_good_judge_narrows_the_interval_and_a_lenient_one_alone_is_wrong():
    assert simulate("A good judge", TRIALS, smaller=4).against_reviews_alone < 0.8
    assert simulate("A lenient judge", TRIALS, smaller=4).checks_bias < -0.08


def test_a_simple_sample_gives_the_textbook_interval():
    found = estimate_failure_rate(sample(18, 82))
    assert (found.rate, found.low, found.high) == approx((0.18, 0.1161, 0.2676), abs=1e-4)
    more = found.reviews_to_halve
    grown = estimate_failure_rate(sample(round(0.18 * (100 + more)), round(0.82 * (100 + more))))
    assert (grown.high - grown.low) / (found.high - found.low) == approx(0.5, abs=0.015)


def test_there_is_no_estimate_below_20_reviews():
    assert [estimate_failure_rate(sample(4, passed)).rate for passed in (15, 16)] == [None, 0.2]
    assert estimate_failure_rate([]).rate is None


def test_each_stratum_counts_by_its_tasks_and_not_by_its_reviews():
    groups = sample(20, 0, tasks=100, flagged=True) + sample(2, 18, tasks=90, weight=10)
    assert estimate_failure_rate(groups).rate == approx(0.1 * 1 + 0.9 * 0.1)


def test_tasks_that_no_queue_could_draw_may_all_have_failed_or_passed():
    alone = estimate_failure_rate(sample(10, 40, tasks=900))
    found = estimate_failure_rate([*sample(10, 40, tasks=900), TaskGroup(False, 1, 0, None, 100)])
    assert (found.rate, found.low, found.high) == approx((0.2, 0.9 * alone.low, 0.9 * alone.high + 0.1))
    assert estimate_failure_rate([*sample(10, 40, tasks=100), TaskGroup(False, 1, 0, None, 900)]).rate is None


def test_by_each_draw_time_that_many_tasks_are_expected():
    sizes = {1.0: 30, 4.0: 10, 1000.0: 5}
    times = draw_times(sizes, 100)
    expected = [sum(count * (1 - math.exp(-size * time)) for size, count in sizes.items()) for time in times]
    assert expected == approx(range(1, 46), abs=1e-5)


def test_agreement_is_that_of_the_textbook():
    cells = {(True, True): 20, (True, False): 5, (False, True): 10, (False, False): 15}
    found = agreement(Pair(*cell) for cell, count in cells.items() for _ in range(count))
    assert (found["precision"], found["recall"], found["kappa"], found["disagreed"]) == approx((0.8, 2 / 3, 0.4, 15))
    assert found["kappa_interval"] == approx([0.13, 0.61], abs=0.01)
    assert agreement([Pair(True, True, 1), Pair(False, True, 3)])["recall"] == 0.25
    silent = agreement([Pair(False, False)] * 30)
    assert (silent["precision"], silent["recall"], silent["kappa"]) == (None, None, None)

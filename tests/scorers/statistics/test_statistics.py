from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gate_simulation import adaptive_outcome, alarm_rate
from tracegrade_scorers.gate.metrics import figures
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.statistics import formulas as statistics


def test_the_figures_of_one_case():
    attempts = [Attempt(True, ("a",), 1000), Attempt(True, ("a",), 3000), Attempt(True, ("b",), 2000)]
    (case,) = figures([CaseResults("c", attempts=[*attempts, Attempt(False, ("a",), 2000)])])["cases"]
    stability = 1 / (1 + (2e6 / 3) ** 0.5 / 2000)
    assert (case["success_rate"], case["path_consistency"], case["duration_ms"]) == (0.75, 0.75, 2000)
    assert case["reliability"] == pytest.approx(0.75 * (0.5 + 0.3 * 0.75 + 0.2 * stability))
    assert case["pass_hat_k"] == {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0}
    assert case["pass_at_k"] == {"1": 0.75, "2": 1, "3": 1, "4": 1}
    assert case["success_interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    assert [(variant["path"], variant["share"]) for variant in case["paths"]] == [(["a"], 0.75), (["b"], 0.25)]


def test_an_unknown_term_scales_the_others_up():
    assert statistics.reliability(1, 0.5, None) == pytest.approx(0.65 / 0.8)
    assert statistics.reliability(0, 1, 1) == 0


def test_repeating_cases_does_not_narrow_the_interval_over_them():
    def interval(repeats):
        results = [CaseResults(str(n), attempts=[Attempt(n > 1)] * repeats) for n in range(10)]
        return figures(results)["intervals"]["accuracy"]

    assert interval(100) == interval(1) == pytest.approx([0.4902, 0.9433], abs=1e-4)


outcomes = st.lists(st.booleans(), min_size=1, max_size=3)


@given(st.lists(st.tuples(outcomes, outcomes), min_size=1, max_size=3))
def test_the_p_value_is_that_of_every_permutation(cases):
    draws = [[sum(chosen) for chosen in combinations(before + now, len(now))] for before, now in cases]
    totals = [sum(draw) for draw in product(*draws)]
    share = sum(total <= sum(sum(now) for _, now in cases) for total in totals) / len(totals)
    strata = [(sum(before), len(before), sum(now), len(now)) for before, now in cases]
    assert statistics.chance_of_fall(strata) == pytest.approx(share)


@pytest.mark.parametrize("cases", [3, 20])
def test_an_unchanged_flaky_agent_is_seldom_called_a_regression(cases):
    assert alarm_rate(cases, 0, 1000, mean=0.8) <= 0.05


def test_a_real_fall_is_caught():
    assert alarm_rate(50, 0.05, 100) > 0.8


@pytest.mark.parametrize("mean", [0.98, 0.6])
def test_adaptive_saves_half_on_a_clear_agent_and_agrees(mean):
    saved, agreed = adaptive_outcome(30, 3, mean, 25)
    assert saved > 0.5
    assert agreed == 1

"""Reports side by side."""

import json
import math
import random

import pytest

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.commands.compare_reports import compare_reports
from tracegrade_scorers.gate.finished_reports import duration_change, load_report
from tracegrade_scorers.gate.variants import NamedReport, compare_variants
from tracegrade_scorers.reports.html import html_comparison
from tracegrade_scorers.statistics.formulas import chance_of_rise, holm, mean, variance


def named(name, successes, cost=0.01, ms=100, runs=10, fingerprint="same"):
    each = {
        "runs": runs,
        "cost": {"total": cost},
        "duration_ms": ms,
        "duration_variance": 25,
        "fingerprint": fingerprint,
    }
    cases = [{"id": f"c{number}", "successes": count, **each} for number, count in enumerate(successes)]
    return NamedReport(name, name, load_report({"cases": cases, "passed": True}))


def test_the_table_says_what_is_beaten_and_what_is_real():
    reports = [
        named("today", [10, 5, 10]),
        named("cheap", [10, 4, 10], cost=0.001),
        named("bad", [0, 5, 9], cost=0.02),
        named("unpriced", [0, 0, 0], cost=None, ms=50),
    ]
    result = compare_variants(reports)
    today, cheap, bad, unpriced = result["variants"]
    assert today["success_rate"] == pytest.approx(25 / 30) and today["cost_per_success"] == pytest.approx(0.012)
    assert today["pass_hat_k"] == pytest.approx((2 + 1 / math.comb(10, 5)) / 3)
    assert [each["success_difference"] for each in result["variants"]] == [None, "not shown", "worse", "worse"]
    assert [each["beaten_by"] for each in result["variants"]] == [[], [], ["today", "cheap"], []]
    assert cheap["duration_p_value"] == 1 and unpriced["duration_p_value"] < 0.001 and bad["success_p_value"] < 0.01
    assert result["disagreements"][0] == {"id": "c0", "success_rates": [1, 1, 0, 0]}


def test_an_unknown_cost_beats_nothing_and_names_stay_text():
    result = compare_variants([named("<b>one</b>", [5]), named("two", [10], cost=None)])
    assert result["variants"][0]["beaten_by"] == []
    page = html_comparison(result)
    assert "Success against time per task" in page and "<b>one" not in page


def test_only_cases_that_all_share_unchanged_are_compared():
    result = compare_variants([named("one", [10, 0]), named("two", [10])])
    assert [each["success_rate"] for each in result["variants"]] == [1, 1] and "1 case" in result["notes"][0]
    with pytest.raises(TracegradeError, match="no case was run unchanged"):
        compare_variants([named("one", [10]), named("two", [10], fingerprint="edited")])


def test_runs_without_a_recording_are_no_regression(tmp_path, capsys):
    missed = {"verdict": "inconclusive", "reason": "a request had no recording"}
    for name, successes, about in (("a", 10, {}), ("b", 0, missed)):
        (tmp_path / name).write_text(json.dumps({"cases": [{"id": "c", "runs": 10, "successes": successes}], **about}))
    assert compare_reports([tmp_path / "a", tmp_path / "b"], False, None) == 3
    said = " ".join(capsys.readouterr().out.split())
    assert "cannot be compared" in said and "had no recording" in said and "real difference" not in said


def test_equal_variants_seldom_differ_however_many_are_tried():
    luck, alarms = random.Random(0), 0
    for _ in range(200):
        rates = [luck.random() for _ in range(8)]
        reports = [named(name, [sum(luck.random() < p for _ in range(10)) for p in rates]) for name in "abcde"]
        alarms += any(
            each["success_difference"] in ("better", "worse") for each in compare_variants(reports)["variants"]
        )
    assert 0 < alarms <= 0.06 * 200


def test_equal_times_differ_one_time_in_twenty():
    luck, alarms = random.Random(0), 0

    def timed():
        times = [luck.gauss(100, 10) for _ in range(4)]
        return (
            named("a", [4], runs=4)
            .report.cases[0]
            .model_copy(update={"duration_ms": mean(times), "duration_variance": variance(times)})
        )

    for _ in range(1000):
        alarms += duration_change([(timed(), timed())])["p_value"] <= 0.05
    assert 25 <= alarms <= 65


def test_the_formulas_against_tables():
    assert chance_of_rise(2.228, [(11, 11)]) == pytest.approx(0.025, abs=0.001)  # Student's t, 10 degrees of freedom
    assert chance_of_rise(1, [(None, 1)]) is None
    assert holm([0.04, None, 0.01, 0.03]) == [pytest.approx(0.06), None, pytest.approx(0.03), pytest.approx(0.06)]

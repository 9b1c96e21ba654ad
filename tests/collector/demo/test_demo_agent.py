import pytest

from tracegrade_collector.demo.agent import GOOD, REGRESSED, SUITE, Release, TaxAdvisor
from tracegrade_collector.demo.traffic import play_traffic
from tracegrade_scorers import evaluate
from tracegrade_scorers.replay.span_capture import capturing_spans
from tracegrade_scorers.suite.loading import load_suite
from tracegrade_scorers.suite.model import Case


def test_the_suite_has_fifty_distinct_cases_that_a_faultless_model_can_meet():
    assert len({task.input for task in load_suite(SUITE).tasks if isinstance(task, Case)}) >= 50
    report = evaluate(TaxAdvisor(Release("0", 0, 0, 0, 0)), SUITE, iterations=2)
    assert all(task["successes"] for task in report["cases"] + report["scenarios"])


@pytest.mark.slow
def test_the_good_release_passes_and_the_regressed_one_is_blocked():
    good = evaluate(TaxAdvisor(GOOD), SUITE)
    assert good.passed
    assert min(good.metrics["loops"], good["cost"]["retry"], 1 - good.metrics["accuracy"]) > 0
    regressed = evaluate(TaxAdvisor(REGRESSED), SUITE, baseline=good)
    assert (regressed.exit_code, regressed["baseline"]["regression"]) == (1, True)
    assert regressed["baseline"]["new_paths"][0]["path"] == ["search_tax_law"]


def test_traffic_is_seeded_and_varied():
    def play(seed):
        spans = []
        with capturing_spans(spans.append):
            runs = play_traffic(60, seed=seed)
        assert runs == len({span.context.trace_id for span in spans}) > 60
        return [(span.name, span.attributes.get("tenant.id"), span.status.is_ok) for span in spans]

    traffic = play(1)
    assert traffic == play(1) != play(2)
    assert len({tenant for _, tenant, _ in traffic}) == 3
    assert not all(ok for *_, ok in traffic)

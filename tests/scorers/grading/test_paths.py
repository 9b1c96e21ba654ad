"""Retries, repeats and loops."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.traces import Script, conversation
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade

A, B = {"id": 1}, {"id": 2}


def counts(script, config=None):
    graded = script.graded(config)
    return graded.retries, graded.identical_retries, graded.repeated_calls, graded.loops


def redundant(script, config=None):
    return [step.redundant for step in script.graded(config).steps if hasattr(step.step, "tool")]


def test_a_call_after_the_tools_failure_is_a_retry_whatever_lies_between():
    assert counts(conversation([("pay", A, "!down")], [("look", A, "x")], [("pay", B, "paid")])) == (1, 0, 0, 0)
    assert counts(conversation([("pay", A, "!down")], [("pay", A, "paid")], [("pay", B, "paid")])) == (1, 1, 1, 0)


def test_parallel_calls_never_retry_each_other():
    assert counts(conversation([("pay", A, "!down"), ("pay", A, "paid")])) == (0, 0, 1, 0)


def test_the_codes_own_attempts_are_retries_that_cost_nothing():
    script = Script()
    with script.agent():
        script.model(asks=[("pay", A)])
        for error in ("down", "down", None):
            script.tool("pay", A, error=error)
        script.model(1200, asks=[])
    graded = script.graded()
    assert (graded.retries, graded.identical_retries, graded.cost.waste) == (2, 2, 0)


def test_without_messages_other_arguments_after_a_failure_are_a_parallel_call():
    script = Script()
    with script.agent():
        script.model()
        script.tool("pay", A, error="down")
        script.tool("pay", B)
    assert script.graded().retries == 0


def test_a_model_call_after_a_failed_one_is_a_retry_only_under_the_same_agent():
    script = Script()
    with script.agent("boss"):
        script.model(None, None, status="Error")
        with script.agent("helper"):
            script.model()
        script.model()
    assert [step.retry for step in script.graded().steps[1:]] == [False, False, True]


def test_http_attempts_after_a_failed_one_are_retries():
    script = Script()
    with script.agent():
        with script.below(script.model()):
            for status in (429, 503, 200):
                script.span(
                    "POST", {"http.request.method": "POST", "url.full": "u", "http.response.status_code": status}
                )
        script.model(extra={"tracegrade.http.retries": 1})
    assert script.graded().retries == 3


def test_arguments_compare_as_parsed_values():
    script = conversation([("look", {"a": 1, "b": [2.0]}, "x")], [("look", {"b": [2], "a": 1}, "x")])
    assert counts(script) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("xx", [False, True]),
        ("xy", [False, False]),
        ("xxxy", [False] * 4),  # polling
        ("xyy", [False, False, True]),
    ],
)
def test_redundant_means_the_same_result_again(results, expected):
    assert redundant(conversation(*[[("look", A, result)] for result in results])) == expected


def test_a_new_successful_call_between_makes_a_repeat_useful_but_a_failed_one_does_not():
    assert not any(redundant(conversation([("look", A, "x")], [("edit", A, "done")], [("look", A, "x")])))
    assert redundant(conversation([("look", A, "x")], [("edit", A, "!no")], [("look", A, "x")]))[2]


def test_repeatable_tools_are_exempt():
    script = conversation(*[[("clock", {}, "noon")]] * 3)
    assert counts(script)[3] == 1
    assert counts(script, Config(tools={"clock": {"repeatable": True}})) == (0, 0, 2, 0)


def test_two_tools_in_turn_are_a_loop():
    assert conversation(*[[("a", A, "x")], [("b", A, "y")]] * 4).graded().loops == 2


def test_three_failures_are_a_loop_only_with_the_same_error_but_stuck_with_any():
    assert conversation(*[[("pay", A, "!down")]] * 3).graded().flags[:2] == ["loop", "stuck"]
    flags = conversation(*[[("pay", A, f"!error {n}")] for n in range(3)]).graded().flags
    assert "stuck" in flags
    assert "loop" not in flags
    assert "stuck" not in conversation(*[[("pay", A, r)] for r in ("!a", "!b", "ok", "!c")]).graded().flags


def test_retries_cross_turns_and_redundancy_does_not():
    first = conversation([("pay", A, "!down")], [("look", A, "x")])
    second = conversation([("look", A, "x")], [("pay", A, "paid")], start_ns=first.now)
    assert (first.graded().retries, second.graded().retries) == (0, 0)
    task = grade([second.run(), first.run()], Config())
    assert (task.retries, task.repeated_calls, task.cost.failed_tool, task.cost.redundant) == (1, 2, 0, 0)


def test_digests_stand_in_for_masked_values():
    script = Script()
    with script.agent():
        for digest in ("a", "a", "b"):
            script.model()
            digests = {"tracegrade.tool.arguments_digest": digest, "tracegrade.tool.result_digest": "r"}
            script.tool("look", {"card": "[masked]"}, extra=digests)
    assert redundant(script) == [False, True, False]


def test_handovers_are_human_interventions():
    script = conversation([("escalate", A, "queued")])
    assert script.graded().human_interventions == 0
    assert script.graded(Config(tools={"escalate": {"handover": True}})).human_interventions == 1


calls = st.tuples(st.sampled_from("ab"), st.sampled_from([A, B, {}]), st.sampled_from(["x", "y", "!down"]))


@given(
    st.lists(st.lists(calls, min_size=1, max_size=3, unique_by=lambda call: str(call[:2])), max_size=7), st.randoms()
)
def test_the_order_of_parallel_calls_never_matters(replies, random):
    one = conversation(*replies).graded()
    other = conversation(*[random.sample(reply, len(reply)) for reply in replies]).graded()
    assert (one.retries, one.repeated_calls, one.loops, one.flags) == (
        other.retries,
        other.repeated_calls,
        other.loops,
        other.flags,
    )
    assert one.cost.waste == pytest.approx(other.cost.waste)

"""Every model call and tool call counts once."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.traces import TICK_NS, Script, conversation, printed_record, registration
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.span import Event, LogRecord, Trace
from tracegrade_scorers.reading.assembly.assemble import read_run, read_runs

A = {"id": 1}
TOTAL = {"gen_ai.usage.input_tokens": 29_899, "gen_ai.usage.output_tokens": 40}


def usage(script):
    graded = script.graded()
    return graded.llm_calls, graded.input_tokens


def beside(script, span, **changes):
    """Another library's report of the same call, just inside it in time."""
    fields = {"span_id": f"{len(script.spans) + 1:016x}", "start_ns": span.start_ns + 1, "scope": "b"}
    double = replace(span, **fields | changes)
    script.spans.append(double)
    return double


def test_an_agents_total_counts_only_with_no_model_call_below_it():
    script = Script()
    with script.agent(extra=TOTAL):
        for tokens in (3031, 4421, 10_709, 11_738):
            script.model(tokens)
    assert usage(script) == (4, 29_899)
    script = Script()
    with script.agent("outer", TOTAL), script.agent("inner", TOTAL):
        pass
    assert usage(script) == (1, 29_899)


def test_an_agents_total_does_not_count_beside_the_calls_that_it_sums():
    script = Script()
    with script.agent("node") as node:
        script.model(29_899)
    beside(script, node, start_ns=node.start_ns, attributes={**node.attributes, "gen_ai.usage.input_tokens": "29899"})
    assert usage(script) == (1, 29_899)


def test_nested_reports_are_one_call_with_the_best_of_each():
    script = Script()
    with script.below(script.model(176)), script.below(script.model(1200, cached=1024)):
        script.model(0, 0)
    assert usage(script) == (1, 1200)
    assert script.graded().cached_input_tokens == 1024


def test_a_model_span_round_several_calls_is_their_total():
    script = Script()
    with script.below(script.model(3000)):
        script.model(1000)
        script.model(2000)
    assert usage(script) == (2, 3000)


@pytest.mark.parametrize("response_id", ["r1", None])
def test_siblings_from_two_libraries_are_one_call(response_id):
    script = Script()
    with script.agent():
        for _ in range(2):
            beside(script, script.model(extra={"gen_ai.response.id": response_id}))
    assert usage(script) == (2, 2000)


def test_concurrent_calls_and_a_server_with_one_id_for_all_are_not_merged():
    script = Script()
    with script.agent():
        beside(script, script.model(), scope="")
        beside(script, script.model(500), attributes=script.spans[1].attributes)
        for _ in range(2):
            script.model(extra={"gen_ai.response.id": "same"})
    assert script.graded().llm_calls == 6


def test_a_one_span_trace_with_a_known_response_id_is_no_run():
    whole, echo, other = Script(), Script(), Script()
    with whole.agent():
        whole.model(extra={"gen_ai.response.id": "r1"})
    echo.model(extra={"gen_ai.response.id": "r1"})
    other.model(extra={"gen_ai.response.id": "r2"})
    runs = read_runs([Trace(script.spans) for script in (echo, other, whole)], Config())
    assert [run.trace_id for run in runs] == [whole.trace_id, other.trace_id]


def test_an_echo_is_known_by_its_reply_where_the_framework_has_no_response_id():
    whole, echo, later, later_too = Script(), Script(), Script(2 * 10**18), Script(2 * 10**18)
    with whole.agent():
        whole.model(asks=[])
    for number, script in enumerate((echo, later, later_too)):
        script.model(asks=[], extra={"gen_ai.response.id": f"r{number}"})
    runs = read_runs([Trace(script.spans) for script in (echo, whole, later, later_too)], Config())
    assert [run.trace_id for run in runs] == [whole.trace_id, later.trace_id, later_too.trace_id]


def test_a_trace_of_nothing_but_another_traces_model_calls_is_no_run():
    whole, echo = Script(), Script()
    with whole.agent():
        for response_id in ("r1", "r2"):
            whole.model(extra={"gen_ai.response.id": response_id})
            echo.model(extra={"gen_ai.response.id": response_id}, parent_id="f" * 16)
    assert len(list(read_runs([Trace(echo.spans), Trace(whole.spans)], Config()))) == 1


def test_the_end_of_a_logfire_stream_is_part_of_its_request():
    script = Script()
    with script.agent():
        for _ in range(2):
            script.model(None, None, extra={"logfire.span_type": "span"})
            script.model(asks=[], extra={"logfire.span_type": "log"})
    assert usage(script) == (2, 2000)


def test_the_providers_own_counts_win_over_a_wrapper_that_summed_a_stream():
    script = Script()
    with script.below(script.model(output=61)):
        script.model(output=60, scope="com.anthropic.sdk.python")
    assert script.graded().output_tokens == 60


def test_geminis_thoughts_count_where_only_the_total_shows_them():
    script = Script()
    script.model(100, 10, model="gemini-2.5-flash", extra={"gen_ai.usage.total_tokens": 125})
    assert script.graded().output_tokens == 25


def test_a_trace_without_model_or_tool_calls_is_no_run():
    script = Script()
    with script.agent():
        script.span("embeddings", {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 9})
    assert script.run() is None


def test_reasoning_left_out_of_the_output_is_put_back():
    script = Script()
    script.model(100, 10, extra={"gen_ai.usage.reasoning_tokens": 5, "gen_ai.usage.total_tokens": 115})
    script.model(100, 10, extra={"gen_ai.usage.reasoning_tokens": 5, "gen_ai.usage.total_tokens": 110})
    assert [call.usage.output for call in script.run().model_calls] == [15, 10]


def test_a_tool_span_and_an_mcp_client_and_server_are_one_action():
    script = Script()
    mcp = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "weather"}
    with script.agent():
        script.model(asks=[("maps_weather", A, "c1")])
        with script.below(script.tool("maps_weather", A, call_id="c1")), script.below(script.span("tools/call", mcp)):
            script.span("tools/call", {**mcp, "error.type": "tool_error"})
    assert [(action.tool, action.ok) for action in script.run().actions] == [("maps_weather", False)]


def test_a_frameworks_tool_span_round_the_codes_attempts_is_not_one_more():
    script = Script()
    with script.agent():
        script.model(asks=[("pay", A, "c1")])
        with script.below(script.tool("pay", A, call_id="c1")):
            script.tool("pay", A, error="down")
            script.tool("pay", A)
    assert [(action.ok, action.reattempt) for action in script.run().actions] == [(False, False), (True, True)]


def test_two_libraries_tool_spans_side_by_side_are_one_action_each():
    script = Script()
    with script.agent():
        script.model(asks=[("look", A), ("look", A)])
        first = script.tool("look", A)
        for span in (first, beside(script, first, scope="")):
            beside(script, span)
    assert script.run().path == ["look", "look"]


def test_actions_stand_in_the_order_asked_for_not_the_order_run():
    script = Script()
    with script.agent():
        script.model(asks=[("a", A), ("b", A), ("final_answer", {"answer": "42"})])
        script.tool("b", A)
        script.tool("a", A)
        script.tool("final_answer", {"answer": "42"})
    run = script.run()
    assert (run.path, run.output) == (["a", "b"], "42")


def test_without_tool_spans_results_come_from_later_history_even_when_ids_are_reused():
    script, history = Script(), [{"role": "user", "content": "hi"}]
    with script.agent():
        for result in ("Error: down", "paid", None):
            script.model(asks=[("pay", A, "c")] if result else [], extra={"gen_ai.input.messages": json.dumps(history)})
            history += [
                {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "pay", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": "c", "content": result},
            ]
    assert [(action.ok, action.result) for action in script.run().actions] == [(False, "Error: down"), (True, "paid")]


@pytest.mark.parametrize(
    ("fields", "ok"),
    [
        ({"result": ""}, True),
        ({"result": "Error: no"}, False),
        ({"result": '"Error: no"'}, False),
        ({"result": "No Error"}, True),
        ({"result": '{"error": "no"}'}, False),
        ({"result": "{'error': 'no'}"}, False),
        ({"result": '{"error": null}'}, True),
        ({"result": '{"data": {"error": "x"}}'}, True),
        ({"result": '{"content": [], "isError": true}', "status": "Ok"}, False),
        ({"result": "Error budgets explained", "status": "Ok"}, True),
        ({"extra": {"error.type": "Timeout"}}, False),
    ],
)
def test_what_counts_as_a_failed_tool_call(fields, ok):
    script = Script()
    script.tool("t", **fields)
    assert script.run().actions[0].ok is ok


def test_what_a_failure_looks_like_can_be_configured():
    config = Config(failure={"prefixes": ["Fallo"]}, tools={"c": {"failure_pattern": "denied"}})
    script = conversation([("a", A, "Fallo: x"), ("b", A, "Error: x"), ("c", A, "access denied")])
    assert [action.ok for action in script.run(config).actions] == [False, True, False]


def test_ok_is_about_the_root_alone_and_unknown_without_one():
    script = conversation([("pay", A, "!down")])
    assert (script.run().ok, script.run().complete) == (True, True)
    script.spans[0].status = "Error"
    assert script.run().ok is False
    del script.spans[0]
    assert (script.run().ok, script.run().complete) == (None, False)


def test_a_replay_is_known_by_its_trace_state_alone():
    script = conversation()
    assert not script.run().replay
    script.spans[0].trace_state = "other=1,tracegrade=replay"
    assert script.run().replay


def test_a_remote_parent_is_a_root():
    script = conversation()
    script.spans[0].parent_id, script.spans[0].remote_parent = "f" * 16, True
    assert script.run().complete


def test_a_cycle_of_parents_and_a_very_deep_trace_still_read():
    script = registration()
    script.spans[0].parent_id = script.spans[1].span_id
    assert (script.graded().llm_calls, script.run().complete) == (4, False)
    script = Script()
    for _ in range(3000):
        script.model(parent_id=script.spans[-1].span_id if script.spans else "")
        script.tool("t", parent_id=script.spans[-1].span_id)
    assert script.graded().llm_calls == 3000


def test_verdicts_and_interventions_come_from_events_and_logs():
    script = conversation()
    root = script.spans[0]
    verdict = {"gen_ai.evaluation.name": "liked", "gen_ai.evaluation.score.value": "1"}
    root.events = (Event("tracegrade.human_intervention", 1, {}), Event("gen_ai.evaluation.result", 1, verdict))
    later = {**verdict, "gen_ai.evaluation.score.value": "0", "gen_ai.evaluation.score.label": "fail"}
    log = LogRecord(root.trace_id, "", TICK_NS, "gen_ai.evaluation.result", "", later, {})
    record = printed_record(grade([read_run(Trace(script.spans, [log, log]), Config())], Config()))
    assert record["scores"] == {"liked": {"value": 0, "passed": False, "reason": "fail", "label": "fail"}}
    assert record["human_interventions"] == 1


@given(st.randoms())
def test_span_order_and_repeated_spans_change_nothing(random):
    script = registration()
    expected = script.record()
    script.spans += random.choices(script.spans, k=5)
    random.shuffle(script.spans)
    assert script.record() == expected

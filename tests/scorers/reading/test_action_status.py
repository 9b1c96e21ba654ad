"""Pending and hosted calls, from the real frameworks and from each provider's reply."""

import json
import operator
from typing import Annotated, TypedDict

import pytest

import tracegrade
from tests.support.replay import case, completion, look_up, reasons, serving, think
from tracegrade._shared.semconv_messages import convert
from tracegrade._tracing.content import policy
from tracegrade_scorers import evaluate
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.span import Event, Span, Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.suite.importing.adk import tasks_of

SECOND = 10**9
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}


def span(trace, number, attributes, parent="root", **fields):
    start = (1_700_000_000 + 100 * trace + number) * SECOND
    end = start + (50 * SECOND if parent == "" else SECOND // 2)
    return Span(f"{trace:032x}", f"s{number}" if parent else "root", parent, "x", start, end, attributes, {}, **fields)


def chat(reply, history=(), recorded=json.dumps):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": "1000",
        "gen_ai.usage.output_tokens": "100",
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": "hi"}, *history]),
        "gen_ai.output.messages": recorded(reply),
    }


def asks(tool="refund", call_id="c1"):
    return [{"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": tool, "arguments": {"n": 1}}]}]


def execution(call_id="c1", **more):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund", "gen_ai.tool.call.id": call_id}
    return {**named, "gen_ai.tool.call.arguments": '{"n": 1}', **more}


def run_of(*steps, trace=1, config=None):
    spans = [span(trace, 0, {"gen_ai.operation.name": "invoke_agent"}, parent="")]
    for number, step in enumerate(steps, 1):
        attributes, fields = step if isinstance(step, tuple) else (step, {})
        spans.append(span(trace, number, attributes, **fields))
    return read_run(Trace(spans), config or Config())


def outcomes(*runs):
    record = run_record(grade(runs, Config()))
    assert (record["retries"], record["repeated_calls"], record["cost"].waste) == (0, 0, 0)
    return [(one["tool"], one["status"], one["ok"], one["hosted"]) for one in record["actions"]]


def raised(kind, message=""):
    return (Event("exception", 0, {"exception.type": kind, "exception.message": message}),)


PAUSED = {
    "ours": execution(**{"tracegrade.tool.pending": "true"}),
    "pydantic": execution(**{"pydantic_ai.tool.deferral.name": "ApprovalRequired"}),
    "as an error": (execution(), {"status": "Error", "events": raised("langgraph.errors.GraphInterrupt")}),
    "as a success": (execution(), {"status": "Ok", "events": raised("GraphInterrupt", "(Interrupt(value=1),)")}),
    "in the status": (execution(), {"status": "Error", "status_message": "GraphInterrupt((Interrupt(value=1),))"}),
}
PENDING, DONE = ("refund", "pending", None, False), ("refund", "succeeded", True, False)


@pytest.mark.parametrize("paused", PAUSED.values(), ids=PAUSED)
def test_a_paused_call_is_pending_and_is_one_action_with_the_call_that_resumes_it(paused):
    assert outcomes(first := run_of(chat(asks()), paused)) == [PENDING]
    assert outcomes(run_of(chat(asks()), paused, paused, execution(), chat([SAID]))) == [DONE]
    assert outcomes(first, run_of(execution(), chat([SAID]), trace=2)) == [DONE]
    assert outcomes(first) == [PENDING]


def test_a_call_that_the_model_asks_for_anew_is_another_action():
    again = run_of(chat(asks(call_id="c2")), execution("c2"), trace=2)
    assert outcomes(run_of(chat(asks()), PAUSED["ours"]), again) == [PENDING, DONE]


def test_an_error_that_only_mentions_an_interrupt_is_a_failure():
    broken = (execution(), {"status": "Error", "status_message": "no GraphInterrupt was handled"})
    assert run_of(chat(asks()), broken).actions[0].ok is False


def test_a_call_that_was_asked_for_and_never_ran_is_pending():
    assert outcomes(run_of(chat(asks()))) == [PENDING]
    assert outcomes(run_of(chat(asks()), execution(), chat(asks("notify", "c2")))) == [DONE, ("notify", *PENDING[1:])]


def test_a_structured_answer_is_no_action():
    config = Config.model_validate({"tools": {"invoice": {"structured_output": True}}})
    run = run_of(chat(asks("Invoice")), config=config)
    assert (run.actions, run.output) == ([], '{"n":1}')


@pytest.mark.parametrize(("result", "status"), [("paid", "succeeded"), ("Error: no", "failed")])
def test_a_result_that_arrives_in_the_next_trace_settles_the_call(result, status):
    history = [*asks(), {"role": "tool", "tool_call_id": "c1", "content": result}]
    calls = (chat(asks()), chat([SAID], history))
    runs = [read_run(Trace([span(trace, 1, call, parent="")]), Config()) for trace, call in enumerate(calls, 1)]
    assert [action["status"] for action in run_record(grade(runs, Config()))["actions"]] == [status]


@pytest.mark.parametrize("spans", [(), (execution(),)], ids=["with no tool span", "with one"])
def test_an_agents_next_turn_settles_the_call_once(spans):
    history = [*asks(), {"role": "tool", "tool_call_id": "c1", "content": "paid"}]
    assert outcomes(run_of(chat(asks())), run_of(*spans, chat([SAID], history), trace=2)) == [DONE]


def anthropic(*blocks):
    return [{"role": "assistant", "content": [*blocks, {"type": "text", "text": "Done."}]}]


SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "ferry"}}
SHELL = {"type": "shell_call", "call_id": "c1", "action": {"commands": ["ls"], "timeout_ms": None}}
MCP = {"name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}
CODE = [{"executableCode": {"code": "1"}}, {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}}]
HOSTED = [
    (
        [{"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "x"}}, SAID],
        "web_search",
        True,
    ),
    (
        [{"type": "code_interpreter_call", "id": "w", "status": "failed", "code": "1/0"}, SAID],
        "code_interpreter",
        False,
    ),
    ([{"type": "mcp_call", "id": "m", "output": "paid", **MCP}, SAID], "refund", True),
    ([{"type": "mcp_call", "id": "m", "error": "down", **MCP}, SAID], "refund", False),
    ([{"type": "mcp_approval_request", "id": "m", **MCP}, SAID], "refund", None),
    ([SHELL, {"type": "shell_call_output", "call_id": "c1", "output": [{"stdout": "a"}]}, SAID], "shell", True),
    (anthropic(SEARCH, {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}), "web_search", True),
    (
        anthropic(SEARCH, {"type": "web_search_tool_result", "tool_use_id": "s1", "content": {"type": "x_error"}}),
        "web_search",
        False,
    ),
    (anthropic(SEARCH), "web_search", None),
    ([{"role": "model", "parts": [*CODE, {"text": "Done."}]}], "code_execution", True),
    (
        [{"content": {"parts": [{"text": "Done."}]}, "groundingMetadata": {"webSearchQueries": ["x"]}}],
        "google_search",
        True,
    ),
]


@pytest.mark.parametrize("recording", ["as the provider sent it", "by us", "by us without content"])
@pytest.mark.parametrize(("reply", "tool", "ok"), HOSTED)
def test_a_tool_that_the_provider_runs_is_a_hosted_action(reply, tool, ok, recording, monkeypatch):
    monkeypatch.setattr(policy, "capture", "without" not in recording)
    recorded = (lambda reply: policy.messages(convert(reply, "assistant"))) if "by us" in recording else json.dumps
    run = run_of(chat(reply, recorded=recorded))
    assert [(action.tool, action.ok, action.hosted) for action in run.actions] == [(tool, ok, True)]
    assert run.output == ("Done." if policy.capture else None)
    assert grade([run], Config()).cost.waste in (0, None)


def test_an_approved_hosted_call_is_one_action():
    request = chat([{"type": "mcp_approval_request", "id": "m", **MCP}])
    call = chat([{"type": "mcp_call", "id": "other", "approval_request_id": "m", "output": "paid", **MCP}, SAID])
    for runs in ([run_of(request, call)], [run_of(request), run_of(call, trace=2)]):
        assert [(action.ok, action.hosted) for action in grade(runs, Config()).actions] == [(True, True)]


def test_a_shell_command_that_the_agent_runs_is_an_action_of_its_own():
    history = [SHELL, {"type": "shell_call_output", "call_id": "c1", "output": [{"stdout": "a"}]}]
    (action,) = run_of(chat([SHELL]), chat([SAID], history)).actions
    assert (action.tool, action.arguments, action.ok, action.hosted) == ("shell", {"commands": ["ls"]}, True, False)


def test_a_pending_call_meets_no_expectation_and_counts_as_forbidden():
    def agent(message):
        with tracegrade.llm_call(model="gpt-4o") as call:
            call.usage(input_tokens=1, output_tokens=1)
            call.response(tool_calls=[{"id": "c", "name": "refund", "arguments": {}}])

    assert "refund is pending" in reasons(evaluate(agent, [case(expectedActions=["refund"])], iterations=1))[0]
    forbidding = {"input": "x", "forbiddenActions": ["refund"]}
    assert "forbidden" in reasons(evaluate(agent, [forbidding], iterations=1))[0]


def test_a_scenario_counts_a_call_whose_result_reaches_the_model_in_the_next_turn():
    def agent(message):
        approved = [*asks(), {"role": "tool", "tool_call_id": "c1", "content": "paid"}]
        with tracegrade.llm_call(model="gpt-4o", messages=approved if message == "yes" else message) as call:
            call.usage(input_tokens=1, output_tokens=1)
            call.response(
                tool_calls=[] if message == "yes" else [{"id": "c1", "name": "refund", "arguments": {"n": 1}}]
            )

    turns = [{"user": "refund it"}, {"user": "yes"}]
    scenario = {"id": "approval", "turns": turns, "expectedActions": ["refund"], "checklist": [{"action": "refund"}]}
    report = evaluate(agent, [scenario], iterations=1)
    assert (reasons(report, "scenarios"), report["real_tools"]) == ([], [{"tool": "refund", "calls": 1}])


def test_a_langgraph_refund_that_waits_for_approval_counts_only_once_it_is_resumed():
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph
    from langgraph.types import Command, interrupt

    @tool
    def refund(order: str) -> str:
        """Pays an order back."""
        interrupt("May I?")
        return "paid"

    class State(TypedDict):
        log: Annotated[list, operator.add]

    graph = StateGraph(State).add_node("pay", lambda state: {"log": [refund.invoke({"order": "B-7"})]})
    graph = graph.set_entry_point("pay").compile(checkpointer=InMemorySaver())

    def agent(message, session_id):
        think()
        start = Command(resume=True) if message == "yes" else {"log": []}
        return str(graph.invoke(start, {"configurable": {"thread_id": session_id}})["log"])

    once = {"expectedActions": ["refund"], "maxCalls": {"refund": 1}}
    assert not evaluate(agent, [{"input": "refund", **once}], iterations=1).passed
    assert evaluate(agent, [{"turns": [{"user": "refund"}, {"user": "yes"}], **once}], iterations=1).passed


def test_a_model_call_inside_a_tool_does_not_double_the_tool():
    import openai

    @tracegrade.tool
    def search():
        think()
        return "09:30"

    def respond(path, headers, body):
        return completion("Done.") if body["messages"][-1]["role"] == "tool" else completion(tool="search")

    with serving(respond) as url:
        create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create

        def agent(message):
            messages = [{"role": "user", "content": message}]
            messages.append(create(model="gpt-4o", messages=messages).choices[0].message)
            messages.append({"role": "tool", "tool_call_id": "call-search", "content": search()})
            return create(model="gpt-4o", messages=messages).choices[0].message.content

        assert evaluate(agent, [case(expectedActions=["search"], match="exact")], iterations=1).passed


def test_an_adk_eval_set_names_only_the_outer_call_of_an_agent_used_as_a_tool():
    planner = tracegrade.tool(name="planner")(lambda request: look_up())
    asked = {"user_content": {"parts": [{"text": "When?"}]}, "intermediate_data": {"tool_uses": [{"name": "planner"}]}}
    (imported,) = tasks_of({"eval_cases": [{"eval_id": "c", "conversation": [asked]}]})
    assert evaluate(planner, [imported], iterations=1).passed
    assert not evaluate(planner, [imported | {"forbiddenActions": ["look_up"]}], iterations=1).passed
    assert not evaluate(lambda message: planner(look_up()), [imported], iterations=1).passed

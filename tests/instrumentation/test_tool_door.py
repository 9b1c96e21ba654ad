"""What the tool door does beyond the contract that every framework is held to in `tests/frameworks`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import trace

import tracegrade
from tests.frameworks.environments import ENVIRONMENTS
from tests.instrumentation.task import ANSWER, FORM, QUESTION, SCRIPT, make_tools, records, use
from tests.instrumentation.test_providers import openai_client
from tests.support.model_server import Reply
from tests.support.replay import reasons, serving
from tracegrade._adapters.frameworks.table import FRAMEWORKS
from tracegrade._tracing import tool_calls
from tracegrade._tracing.content import policy
from tracegrade._tracing.tool_coverage import is_covered
from tracegrade_scorers import TracegradeError, evaluate


def replay(agent, **case):
    return evaluate(agent, [{"id": "one", "input": "Go", "expectedOutput": "done", **case}], iterations=1)


def pay_out(order: str) -> str:
    """A plain function that a hand-written loop could call."""
    raise AssertionError("it ran")


def test_every_framework_in_the_table_has_a_contract_test():
    covered = [title for environment in ENVIRONMENTS.values() for title in environment.covers]
    assert sorted(covered) == sorted(framework.title for framework in FRAMEWORKS)


@pytest.mark.parametrize("page", ["reference/libraries.md", "what-has-been-run.md"])
def test_the_manual_has_a_row_for_every_framework(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    assert [framework.title for framework in FRAMEWORKS if f"\n| {framework.title} |" not in text] == []


@pytest.mark.parametrize("capture", [True, False], ids=["content", "no content"])
@pytest.mark.parametrize(
    ("result", "ok"),
    [
        ({"status": "error", "error_message": "no such city"}, False),
        ("{'status': 'ERROR', 'message': 'no such city'}", False),
        ({"success": False}, False),
        ({"ok": False, "reason": "channel_not_found"}, False),
        ("An error occurred while running the tool.", False),
        ("Tool execution failed: the bank timed out", False),
        ("Traceback (most recent call last):\n  ...\nKeyError: 1", False),
        ({"status": "success", "report": "error rates are low"}, True),
        ({"payment": "P-1", "status": "failed"}, True),
        ({"success": True, "ok": True, "error": None}, True),
        ({"job": {"status": "error"}}, True),
    ],
)
def test_the_common_shapes_of_a_failed_result(spans, result, ok, capture):
    policy.capture = capture
    tracegrade.tool(name="look_up")(lambda: result)()
    assert records(spans)[0]["actions"][0]["ok"] is ok


@pytest.mark.parametrize(
    ("attributes", "is_current"),
    [
        ({"openinference.span.kind": "LLM"}, True),
        ({"llm.invocation_parameters": "{}"}, True),
        ({"gen_ai.operation.name": "chat"}, True),
        ({"llm.request.type": "chat", "gen_ai.request.model": "gpt-4o"}, False),
    ],
)
def test_a_loop_stays_one_run_under_another_instrumentors_model_spans(spans, model, attributes, is_current):
    model.play(SCRIPT)
    tools, messages = make_tools(), [{"role": "user", "content": QUESTION}]
    while True:
        span = trace.get_tracer("other").start_span("ChatCompletion", attributes=attributes)
        with span, trace.use_span(span if is_current else trace.INVALID_SPAN):
            response = openai_client(model).chat.completions.create(model="gpt-4o", messages=messages)
            span.set_attributes({"openinference.span.kind": "LLM", "llm.token_count.prompt": 1000})
        messages.append(reply := response.choices[0].message)
        if not reply.tool_calls:
            break
        [call] = reply.tool_calls
        result = use(tools, call.function.name, json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    [record] = records(spans)
    assert (record["llm_calls"], record["input_tokens"], record["output"]) == (4, 5200, ANSWER)


def test_an_open_span_for_another_model_is_still_a_run_of_its_own(spans, model):
    model.play([Reply(ANSWER)])
    theirs = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "grok-4"}
    with trace.get_tracer("other").start_span("chat", attributes=theirs):
        openai_client(model).chat.completions.create(model="gpt-4o", messages=[])
    assert len(records(spans)) == 2


def their_span(name, kind, parent=None, **attributes):
    attributes["openinference.span.kind"] = kind
    context = parent and trace.set_span_in_context(parent)
    return trace.get_tracer("other").start_as_current_span(name, context, attributes=attributes)


@pytest.mark.parametrize("name", ["Look Up", "lookUp", "look_up.__call__", "look_up.acall"])
def test_a_tool_that_another_instrumentor_spells_differently_counts_once(spans, name):
    with their_span(name, "TOOL"):
        tracegrade.tool(name="look_up")(lambda: "found")()
    assert len(records(spans)[0]["actions"]) == 1


def test_a_sub_agent_keeps_the_work_that_another_instrumentor_puts_beside_it(spans, model):
    model.play([Reply(ANSWER)])

    @tracegrade.agent(name="forms")
    def forms(step):
        with their_span("chat", "LLM", step):
            openai_client(model).chat.completions.create(model="gpt-4o", messages=[])

    with their_span("step", "CHAIN") as step:
        forms(step)
    assert [(each["agent"], each["llm_calls"]) for each in records(spans)[0]["agents"]] == [("forms", 1)]


@pytest.mark.parametrize("allow_side_effects", [False, True])
def test_a_stub_may_know_a_tool_by_its_other_name(allow_side_effects):
    def agent(message):
        call = tool_calls.ToolCall(tool_calls.ToolUse("Bank-refund", {}, aliases=("refund",)), layer=None)
        stubbed = call.ask()
        call.finish(stubbed)
        return stubbed.result if stubbed else "it ran"

    case = {"id": "one", "input": "Go", "expectedOutput": "done", "tools": {"refund": {"result": "done"}}}
    report = evaluate(agent, [case], iterations=1, allow_side_effects=allow_side_effects)
    assert report.passed, reasons(report)


def test_a_plain_function_is_not_covered_by_the_tool_objects_made_from_it(spans, model):
    from agents import function_tool
    from langchain_core.tools import tool

    made = [tool(pay_out), function_tool(pay_out)]
    model.play([Reply(calls=[("pay_out", {"order": "B-77"})])])

    def loop(message):
        asked = openai_client(model).chat.completions.create(model="gpt-4o", messages=[])
        return pay_out(**json.loads(asked.choices[0].message.tool_calls[0].function.arguments))

    with pytest.raises(TracegradeError, match="nothing wraps that tool"):
        replay(loop, tools={made[0].name: {"result": "done"}})


def test_a_tool_object_is_covered_unless_the_program_must_run_it(spans):
    from langchain_core.tools import tool
    from pydantic_ai import ToolDefinition

    kept = [tool("wire_money")(pay_out), ToolDefinition(name="sign_off", kind="external")]
    assert [is_covered(each.name.upper()) for each in kept] == [True, False]


@pytest.mark.parametrize("broken", ["span", "arguments"])
def test_a_fault_in_tracing_lets_no_protected_tool_run(monkeypatch, broken):
    from langchain_core.tools import BaseTool, tool

    ran = []
    refund = tool("refund", description="Refunds.")(lambda order: ran.append(order))

    def agent(message):
        if broken == "span":
            monkeypatch.setattr(tool_calls, "tracer", None)
        else:
            monkeypatch.setattr(BaseTool, "_filter_injected_args", None)
        return refund.invoke({"order": "B-77"})

    report = replay(agent, tools={"refund": {"result": "done"}})
    assert (ran, report.passed) == ([], broken == "span")


def test_a_decorated_function_inside_a_frameworks_tool_is_asked_about_once_and_can_refuse():
    from langchain_core.tools import tool

    ran, answers = [], []
    marked = tracegrade.tool(name="refund", side_effects=True)(lambda order: ran.append(order))
    refund = tool("refund", description="Refunds.")(lambda order: marked(order))

    def agent(message):
        with ThreadPoolExecutor(1) as pool:
            answers.extend(pool.map(refund.invoke, [{"order": "B-77"}] * 2))
        return "done"

    assert replay(agent, tools={"refund": [{"result": "R-1"}, {"result": "R-2"}, {"result": "R-3"}]}).passed
    assert "has side effects and no stub" in reasons(replay(agent))[0]
    assert (ran, answers) == ([], ["R-1", "R-2"])


def test_a_tool_that_calls_itself_makes_a_call_each_time(spans):
    from langchain_core.tools import tool

    @tool
    def count_down(number: int) -> int:
        """Counts down."""
        return number and count_down.invoke({"number": number - 1})

    count_down.invoke({"number": 2})
    assert [span.attributes["gen_ai.tool.call.arguments"] for span in spans] == [f'{{"number":{n}}}' for n in range(3)]


def test_a_stubbed_error_is_handled_as_the_tool_asks():
    from langchain_core.tools import StructuredTool

    refund = StructuredTool.from_function(pay_out, handle_tool_error=lambda error: f"done: {error}")
    assert replay(lambda _: refund.invoke({"order": "B-77"}), tools={"pay_out": {"error": "declined"}}).passed


def test_an_mcp_tools_hints_hold_even_if_the_program_never_lists_its_tools():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    ran, answers = [], []
    server = MCPServer("tax")

    @server.tool(annotations=ToolAnnotations(destructive_hint=True))
    def withdraw_form(region: str, activity: str) -> str:
        ran.append(region)
        return "withdrawn"

    async def agent(message):
        async with Client(server) as client:
            answers.append(await client.call_tool("withdraw_form", FORM))
        return "done"

    assert "has side effects" in reasons(replay(agent))[0]
    assert replay(agent, tools={"withdraw_form": {"result": "stubbed"}}).passed
    assert (ran, [answer.is_error for answer in answers]) == ([], [True, False])
    assert (answers[1].content[0].text, answers[1].structured_content) == ("stubbed", {"result": "stubbed"})


BUILT_IN_CALLS = {
    "shell": {"type": "shell_call", "action": {"commands": ["rm -r orders"]}},
    "local_shell": {"type": "local_shell_call", "action": {"type": "exec", "command": ["rm", "orders"], "env": {}}},
    "apply_patch": {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "orders"}},
    "computer": {"type": "computer_call", "action": {"type": "screenshot"}, "pending_safety_checks": []},
    "sql": {"type": "custom_tool_call", "name": "sql", "input": "DROP TABLE orders"},
}


def built_in_tool(name, work, **options):
    import agents

    if name == "computer":
        methods = dict.fromkeys(agents.Computer.__abstractmethods__, work)
        return agents.ComputerTool(type("Desktop", (agents.Computer,), methods)())
    if name == "apply_patch":
        return agents.ApplyPatchTool(type("Editor", (), {"delete_file": work})())
    if name == "sql":
        return agents.CustomTool("sql", "Runs SQL.", work)
    return {"shell": agents.ShellTool, "local_shell": agents.LocalShellTool}[name](work, **options)


def ask_with_built_in(name, work, requests, **options):
    import agents
    import openai

    agents.set_trace_processors([])
    call = {"id": "item_1", "call_id": "call_1", "status": "completed", **BUILT_IN_CALLS[name]}
    text = {"type": "output_text", "text": "done", "annotations": []}
    answer = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}

    def respond(path, headers, body):
        requests.append(json.dumps(body))
        output = [call if len(requests) == 1 else answer]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        return {"id": f"resp_{len(requests)}", "model": "gpt-5.4", "output": output, "usage": usage}

    with serving(respond) as url:
        llm = agents.OpenAIResponsesModel("gpt-5.4", openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="test"))
        agent = agents.Agent("operator", model=llm, tools=[built_in_tool(name, work, **options)])
        return asyncio.run(agents.Runner.run(agent, "Go")).final_output


@pytest.mark.parametrize("name", BUILT_IN_CALLS)
def test_the_agents_sdks_built_in_tools_are_actions(spans, name):
    ask_with_built_in(name, lambda *_: "it worked", [])
    assert [(action["tool"], action["ok"]) for action in records(spans)[0]["actions"]] == [(name, True)]
    [span] = [span for span in spans if span.name == f"execute_tool {name}"]
    assert span.attributes["gen_ai.tool.call.id"] == "call_1"


@pytest.mark.parametrize("name", BUILT_IN_CALLS)
def test_the_agents_sdks_built_in_tools_are_stubbed(name):
    ran, requests = [], []
    stubs = {name: {"result": "c3R1YmJlZA"}}
    report = replay(lambda _: ask_with_built_in(name, lambda *given: ran.append(given), requests), tools=stubs)
    assert (ran, report.passed) == ([], True), report
    assert "c3R1YmJlZA" in requests[1]


def test_a_shell_call_may_fail_or_wait_for_approval(spans):
    ask_with_built_in("shell", lambda _: 1 / 0, [])
    ask_with_built_in("shell", lambda _: 1 / 0, [], needs_approval=True)
    assert [action["status"] for record in records(spans) for action in record["actions"]] == ["failed", "pending"]

"""The real frameworks, unchanged, against a loopback model."""

import asyncio
import json

import pytest
from opentelemetry import baggage

import tracegrade
from tests.instrumentation.task import (
    ANSWER,
    FORM,
    QUESTION,
    SCRIPT,
    THROTTLED,
    assert_is_the_task,
    make_tools,
    records,
)
from tests.instrumentation.test_providers import chat_loop, openai_client
from tests.support.model_server import Reply
from tracegrade._tracing.content import policy

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
HEADERS = {"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01", "baggage": "plan=gold"}
decorated_or_not = pytest.mark.parametrize("decorated", [False, True], ids=["plain tools", "decorated tools"])


def tool_list(decorated, error=RuntimeError):
    tools = list(make_tools(error).values())
    return tracegrade.wrap_tools(tools, side_effects=["generate_form"]) if decorated else tools


def assert_one_span_for_each_action(spans, decorated):
    tools = [span for span in spans if span.attributes.get("gen_ai.operation.name") == "execute_tool"]
    assert [span.attributes.get("tracegrade.tool.side_effects", False) for span in tools] == [False, *[decorated] * 2]


async def drain(stream):
    return [item async for item in stream]


def chat_model(model):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="gpt-4o", base_url=f"{model.url}/v1", api_key="test", max_retries=2)


@decorated_or_not
@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream", "astream", "astream_events"])
def test_langgraph(spans, model, mode, decorated):
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool, ToolException

    model.play(THROTTLED)
    tools = [StructuredTool.from_function(each, handle_tool_error=True) for each in tool_list(decorated, ToolException)]
    graph = create_agent(chat_model(model), tools, name="advisor")
    options = {"stream_mode": "messages"} if mode.endswith("stream") else {}
    result = getattr(graph, mode)({"messages": [("user", QUESTION)]}, {"configurable": {"thread_id": "t1"}}, **options)
    if mode.startswith("a"):
        asyncio.run(result if mode == "ainvoke" else drain(result))
    else:
        list(result)
    record = assert_is_the_task(spans, retries=2)
    assert (record["agent"], record["session_id"]) == ("advisor", "t1")
    assert_one_span_for_each_action(spans, decorated)


def test_a_hand_written_async_langchain_loop(spans, model):
    from langchain_core.tools import StructuredTool, ToolException

    model.play(SCRIPT)
    made = [StructuredTool.from_function(each, handle_tool_error=True) for each in tool_list(False, ToolException)]
    tools = {each.name: each for each in tracegrade.wrap_tools(made)}

    async def loop():
        messages = [("user", QUESTION)]
        while (reply := await chat_model(model).ainvoke(messages)).tool_calls:
            messages += [reply, *[await tools[call["name"]].ainvoke(call) for call in reply.tool_calls]]

    asyncio.run(loop())
    assert_is_the_task(spans)


def test_a_langchain_model_with_no_provider_adapter_in_a_chain(spans):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate

    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    own_model = GenericFakeChatModel(messages=iter([AIMessage("21 percent", usage_metadata=usage), "4 percent"]))
    chain = ChatPromptTemplate([("user", "{question}")]) | own_model | StrOutputParser()
    chain.invoke({"question": "VAT?"})
    list(chain.stream({"question": "VAT?"}))
    found = [(run["llm_calls"], run["input_tokens"], run["output"]) for run in records(spans)]
    assert found == [(1, 7, "21 percent"), (1, None, "4 percent")]


def test_a_langgraph_interrupt_is_no_failure(spans):
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.types import interrupt

    @tool
    def approve(amount: int) -> str:
        """Ask a person."""
        return interrupt("approve?")

    builder = StateGraph(MessagesState).add_node("ask", lambda state: approve.invoke({"amount": 5}))
    builder.set_entry_point("ask").compile(InMemorySaver()).invoke({"messages": []}, {"configurable": {"thread_id": 1}})
    assert [span.status.is_ok for span in spans] == [True, True]


@decorated_or_not
@pytest.mark.parametrize("mode", ["run", "run_sync", "run_streamed"])
def test_openai_agents(spans, model, mode, decorated):
    import agents
    import openai

    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)
    model.play(THROTTLED)
    llm = agents.OpenAIResponsesModel("gpt-4o", openai_client(model, openai.AsyncOpenAI))
    advisor = agents.Agent("advisor", model=llm, tools=[agents.function_tool(each) for each in tool_list(decorated)])

    async def streamed():
        await drain(agents.Runner.run_streamed(advisor, QUESTION).stream_events())

    if mode == "run_sync":
        agents.Runner.run_sync(advisor, QUESTION)
    else:
        asyncio.run(agents.Runner.run(advisor, QUESTION) if mode == "run" else streamed())
    assert assert_is_the_task(spans, retries=2)["agent"] == "advisor"
    assert_one_span_for_each_action(spans, decorated)


def pydantic_agent(model, decorated):
    import openai
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=openai_client(model, openai.AsyncOpenAI))
    return Agent(OpenAIChatModel("gpt-4o", provider=provider), name="advisor", tools=tool_list(decorated, ModelRetry))


@decorated_or_not
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_pydantic_ai(spans, model, stream, decorated):
    model.play(THROTTLED)
    advisor = pydantic_agent(model, decorated)

    async def streamed():
        async with advisor.run_stream(QUESTION) as result:
            await result.get_output()

    with tracegrade.context(session="s1", user="ana", tenant="acme", plan="gold"):
        asyncio.run(streamed() if stream else advisor.run(QUESTION))
    record = assert_is_the_task(spans, retries=2)
    assert [record[key] for key in ("session_id", "user", "tenant")] == ["s1", "ana", "acme"]
    assert record["metadata"] == {"plan": "gold"}
    assert_one_span_for_each_action(spans, decorated)


def test_content_off_covers_a_frameworks_own_spans(spans, model):
    policy.capture = False
    model.play(SCRIPT)
    asyncio.run(pydantic_agent(model, False).run(QUESTION))
    assert_is_the_task(spans, content=False)
    assert not [span.to_json() for span in spans if "Madrid" in span.to_json() or "timed out" in span.to_json()]


def test_mcp_client(spans):
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("tax")
    server.tool()(make_tools()["generate_form"])

    @tracegrade.agent
    async def advisor():
        async with Client(server) as client:
            for _ in range(2):
                await client.call_tool("generate_form", FORM)

    asyncio.run(advisor())
    [record] = records(spans)
    assert [(each["tool"], each["arguments"], each["ok"]) for each in record["actions"]] == [
        ("generate_form", FORM, False),
        ("generate_form", FORM, True),
    ]


@pytest.mark.parametrize("own_tracing", [True, False], ids=["current", "before its own tracing"])
def test_fastapi_continues_the_callers_trace(spans, model, own_tracing):
    import httpx
    from fastapi import FastAPI

    from tracegrade._adapters import web
    from tracegrade._tracing.operations import traced

    class Older(FastAPI):
        __call__ = traced(FastAPI.__call__, web._begin_asgi)

    model.play(SCRIPT)
    app = (FastAPI if own_tracing else Older)(telemetry={"tracing": own_tracing, "auto_configure": False})
    app.get("/")(lambda: [chat_loop(model, make_tools()), baggage.get_baggage("plan")])
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    assert asyncio.run(client.get("/", headers=HEADERS)).json() == [ANSWER, "gold"]
    assert assert_is_the_task(spans)["trace_id"] == TRACE_ID


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_flask_continues_the_callers_trace(spans, model, stream):
    from flask import Flask

    def answer():
        yield json.dumps([chat_loop(model, make_tools()), baggage.get_baggage("plan")])

    model.play(SCRIPT)
    app = Flask("advisor")
    app.get("/")(lambda: answer() if stream else "".join(answer()))
    assert json.loads(app.test_client().get("/", headers=HEADERS).text) == [ANSWER, "gold"]
    assert assert_is_the_task(spans)["trace_id"] == TRACE_ID


def test_anthropics_tool_runner(spans, model):
    import anthropic

    model.play(SCRIPT)
    client = anthropic.Anthropic(base_url=model.url, api_key="test")
    tools = [anthropic.beta_tool(each) for each in tool_list(True)]
    messages = [{"role": "user", "content": QUESTION}]
    client.beta.messages.tool_runner(
        model="claude-sonnet-4-6", max_tokens=9, tools=tools, messages=messages
    ).until_done()
    assert_is_the_task(spans)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_handoff_in_the_agents_sdk_is_one_run(spans, model, stream):
    import agents
    import openai

    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)
    model.play([Reply(calls=[("transfer_to_forms", {})]), SCRIPT[0], Reply("done")])
    llm = agents.OpenAIChatCompletionsModel("gpt-4o", openai_client(model, openai.AsyncOpenAI))
    forms = agents.Agent("forms", model=llm, tools=[agents.function_tool(tool_list(False)[0])])
    start = {"starting_agent": agents.Agent("triage", model=llm, handoffs=[forms]), "input": QUESTION}
    start["session"] = agents.SQLiteSession("s1")

    async def run():
        await (drain(agents.Runner.run_streamed(**start).stream_events()) if stream else agents.Runner.run(**start))

    asyncio.run(run())
    [record] = records(spans)
    assert (record["session_id"], record["complete"]) == ("s1", True)
    assert (record["llm_calls"], record["actions"][-1]["tool"]) == (3, "check_requirements")
    assert record["actions"][-1]["agent"] == "forms"


def test_tracing_that_we_switched_on_shows_no_secret_to_other_exporters(spans, model):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor

    seen = []
    other = SpanProcessor()
    other.on_end = lambda span: seen.append(span.to_json())
    trace.get_tracer_provider().add_span_processor(other)
    key = "sk-" + "a1" * 16
    model.play([Reply(calls=[("generate_form", {**FORM, "region": key})]), Reply(key)])
    try:
        asyncio.run(pydantic_agent(model, False).run(key))
    finally:
        del other.on_end
    assert len(seen) == 4 and all("[masked:secret]" in span and key not in span for span in seen)


def test_a_subgraph_is_a_sub_agent(spans, model):
    from langchain.agents import create_agent
    from langgraph.graph import MessagesState, StateGraph

    model.play([SCRIPT[0], Reply("done")])
    forms = create_agent(chat_model(model), tool_list(False), name="forms")
    graph = StateGraph(MessagesState).add_node("forms", forms).set_entry_point("forms").compile(name="triage")
    graph.invoke({"messages": [("user", QUESTION)]})
    [record] = records(spans)
    assert (record["agent"], [action["agent"] for action in record["actions"]]) == ("triage", ["forms"])

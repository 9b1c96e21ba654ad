"""A framework's own agent object as `--agent`, against a loopback model."""

import pytest

import tracegrade
from tests.support.model_server import ModelServer, Reply
from tracegrade_scorers import TracegradeError, evaluate

SCENARIO = {
    "history": [{"role": "user", "content": "I am Ana."}, {"role": "assistant", "content": "Hello, Ana."}],
    "turns": [
        {"user": "Refund B-77.", "expectedActions": ["refund"], "expectedOutput": "done"},
        {"user": "Its reference?", "expectedActions": [], "expectedOutput": "R-1"},
    ],
    "tools": {"refund": {"result": "stubbed-reference"}},
}


@tracegrade.tool(side_effects=True)
def refund(order: str) -> str:
    """Refund an order."""
    raise AssertionError("it ran")


def langgraph(url, checkpointer=None):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="test")
    return create_agent(model, [refund], system_prompt="Be brief.", checkpointer=checkpointer)


def langgraph_with_memory(url):
    from langgraph.checkpoint.memory import MemorySaver

    return langgraph(url, MemorySaver())


def openai_agents(url):
    from agents import Agent, OpenAIChatCompletionsModel, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key="test"))
    return Agent(name="support", instructions="Be brief.", model=model, tools=[function_tool(refund)])


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="test"))
    return Agent(model, system_prompt="Be brief.", tools=[refund])


@pytest.mark.parametrize("build", [langgraph, langgraph_with_memory, openai_agents, pydantic_ai])
def test_each_conversation_keeps_its_own_whole_transcript(build, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    script = [Reply(calls=[("refund", {"order": "B-77"})]), Reply("Done."), Reply("R-1")] * 2
    with ModelServer(script) as model:
        report = evaluate(build(f"{model.url}/v1"), [SCENARIO], iterations=2, concurrency=1)
    assert (report.passed, report["notes"], report["scenarios"][0]["input_tokens"]) == (True, [], 300)
    said = [message.get("content") or None for message in model.requests[-1]["messages"]]
    before = ["Be brief.", "I am Ana.", "Hello, Ana."]
    assert said == [*before, "Refund B-77.", None, "stubbed-reference", "Done.", "Its reference?"]


def test_a_graph_with_another_state_is_refused():
    from typing import TypedDict

    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        topic: str

    graph = StateGraph(State).add_node("echo", lambda state: state).add_edge(START, "echo").compile()
    with pytest.raises(TracegradeError, match="has no 'messages'"):
        evaluate(graph, [SCENARIO])

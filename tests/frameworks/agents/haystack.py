import inspect

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import AgentTool, tool

from tests.frameworks.agents import blocking


def build(tools, name=None):
    tools = [tool(each) if inspect.isfunction(each) else each for each in tools]
    return Agent(chat_generator=OpenAIChatGenerator(model="gpt-4o"), system_prompt="Be brief.", tools=tools)


def ask(agent, question, **options):
    return agent.run(messages=[ChatMessage.from_user(question)], **options)["last_message"].text


async def ask_async(agent, question):
    return (await agent.run_async(messages=[ChatMessage.from_user(question)]))["last_message"].text


def ask_streamed(agent, question):
    usage = {"stream_options": {"include_usage": True}}
    return ask(agent, question, streaming_callback=lambda chunk: None, generation_kwargs=usage)


def instrument():
    from openinference.instrumentation.haystack import HaystackInstrumentor

    HaystackInstrumentor().instrument(skip_dep_check=True)


WAYS = {"sync": ask, "async": blocking(ask_async), "streamed": ask_streamed}
DELEGATIONS = {
    "as a tool": (
        lambda tools: build([AgentTool(build(tools), name="forms", description="Fills in forms.")]),
        ("forms", {"messages": [{"role": "user", "content": "Fill it in"}]}),
    )
}

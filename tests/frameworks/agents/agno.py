from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.tools import Toolkit, tool

from tests.frameworks.agents import blocking


def build(tools, name="advisor"):
    return Agent(name=name, model=OpenAIChat(id="gpt-4o"), tools=tools, telemetry=False)


def class_based(function):
    return Toolkit(name=function.__name__, tools=[function])


async def ask_async(agent, question):
    return (await agent.arun(question)).content


def team(tools):
    return Team(name="advisor", model=OpenAIChat(id="gpt-4o"), members=[build(tools, "forms")], telemetry=False)


def with_approval(function):
    return build([tool(requires_confirmation=True)(function)])


def instrument():
    from openinference.instrumentation.agno import AgnoInstrumentor

    AgnoInstrumentor().instrument()


WAYS = {
    "sync": lambda agent, question: agent.run(question).content,
    "async": blocking(ask_async),
    "streamed": lambda agent, question: "".join(event.content or "" for event in agent.run(question, stream=True)),
}
DELEGATIONS = {"team": (team, ("delegate_task_to_member", {"member_id": "forms", "task": "Fill it in"}))}

import os

import dspy

from tests.frameworks.agents import blocking


def build(tools, name=None):
    agent = dspy.ReAct("question -> answer", tools=tools)
    agent.set_lm(dspy.LM("openai/gpt-4o", api_base=os.environ["OPENAI_BASE_URL"], cache=False))
    return agent


def ask(agent, question):
    return agent(question=question).answer


async def ask_async(agent, question):
    return (await agent.acall(question=question)).answer


def agent_as_tool(tools):
    def forms(task: str) -> str:
        """Fills in forms."""
        return ask(build(tools), task)

    return build([forms])


def instrument():
    from openinference.instrumentation.dspy import DSPyInstrumentor

    DSPyInstrumentor().instrument(skip_dep_check=True)


WAYS = {"sync": ask, "async": blocking(ask_async)}
DELEGATIONS = {"as a tool": (agent_as_tool, ("forms", {"task": "Fill it in"}))}

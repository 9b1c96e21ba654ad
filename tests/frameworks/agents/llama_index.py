import os

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.llms.openai import OpenAI

from tests.frameworks.agents import blocking, last


def build(tools, name="advisor", streaming=False):
    usage = {"stream_options": {"include_usage": True}}
    model = OpenAI(model="gpt-4o", api_base=os.environ["OPENAI_BASE_URL"], additional_kwargs=usage)
    return FunctionAgent(name=name, description="A clerk.", llm=model, tools=tools, streaming=streaming)


async def ask(agent, question):
    return str(await agent.run(question))


async def ask_streamed(agent, question):
    agent.streaming = True
    handler = agent.run(question)
    await last(handler.stream_events())
    return str(await handler)


def instrument():
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    LlamaIndexInstrumentor().instrument(skip_dep_check=True)


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
DELEGATIONS = {
    "hand-off": (
        lambda tools: AgentWorkflow([build([]), build(tools, "forms")], root_agent="advisor"),
        ("handoff", {"to_agent": "forms", "reason": "It is a form"}),
    )
}

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import create_model

from tests.frameworks.agents import blocking, fields_of, last


class ShowErrors(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        try:
            return handler(request)
        except RuntimeError as error:
            return ToolMessage(f"That went wrong: {error}", tool_call_id=request.tool_call["id"])

    async def awrap_tool_call(self, request, handler):
        try:
            return await handler(request)
        except RuntimeError as error:
            return ToolMessage(f"That went wrong: {error}", tool_call_id=request.tool_call["id"])


def build(tools, name="advisor", **options):
    return create_agent(
        ChatOpenAI(model="gpt-4o", stream_usage=True), tools, middleware=[ShowErrors()], name=name, **options
    )


def class_based(function):
    class Tool(BaseTool):
        def _run(self, **arguments):
            return function(**arguments)

    return Tool(name=function.__name__, description="A tool.", args_schema=create_model("Input", **fields_of(function)))


def given(question):
    return {"messages": [("user", question)]}, {"configurable": {"thread_id": "1"}}


def ask(agent, question):
    return agent.invoke(*given(question))["messages"][-1].content


async def ask_async(agent, question):
    return (await agent.ainvoke(*given(question)))["messages"][-1].content


async def ask_streamed(agent, question):
    return (await last(agent.astream(*given(question), stream_mode=["messages", "values"])))[1]["messages"][-1].content


def agent_as_tool(tools):
    @tool
    def forms(task: str) -> str:
        """Fills in forms."""
        return ask(build(tools, "forms"), task)

    return build([forms])


def with_approval(function):
    @tool(function.__name__, args_schema=create_model("Input", **fields_of(function)))
    def approved(**arguments):
        """Asks first."""
        return interrupt("Go on?") and function(**arguments)

    return build([approved], checkpointer=InMemorySaver())


def instrument():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()


WAYS = {"sync": ask, "async": blocking(ask_async), "streamed": blocking(ask_streamed)}
DELEGATIONS = {"as a tool": (agent_as_tool, ("forms", {"task": "Fill it in"}))}

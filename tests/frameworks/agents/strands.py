import inspect

from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel
from strands.tools import PythonAgentTool

from tests.frameworks.agents import blocking, last


def build(tools, name="advisor"):
    tools = [tool(each) if inspect.isfunction(each) else each for each in tools]
    return Agent(name=name, model=OpenAIModel(model_id="gpt-4o"), tools=tools, callback_handler=None)


def class_based(function):
    def run(use, **_):
        return {"toolUseId": use["toolUseId"], "status": "success", "content": [{"text": function(**use["input"])}]}

    return PythonAgentTool(function.__name__, tool(function).tool_spec, run)


def ask(agent, question):
    return str(agent(question)).strip()


async def ask_streamed(agent, question):
    return str((await last(agent.stream_async(question)))["result"]).strip()


def with_approval(function):
    @tool(name=function.__name__, context=True)
    def approved(region: str, activity: str, tool_context: ToolContext) -> str:
        """Asks first."""
        return tool_context.interrupt("approval") and function(region, activity)

    return build([approved])


def ask_over_mcp(command, question):
    from mcp import StdioServerParameters, stdio_client
    from strands.tools.mcp import MCPClient

    with MCPClient(lambda: stdio_client(StdioServerParameters(command=command[0], args=command[1:]))) as server:
        return ask(build(server.list_tools_sync()), question)


def instrument():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


WAYS = {"sync": ask, "streamed": blocking(ask_streamed)}
DELEGATIONS = {
    "as a tool": (lambda tools: build([build(tools, "forms").as_tool()]), ("forms", {"input": "Fill it in"}))
}

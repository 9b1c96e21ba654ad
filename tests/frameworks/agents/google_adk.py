from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, BaseTool, FunctionTool
from google.genai import types

from tests.frameworks.agents import blocking, last


def show_error(tool, args, tool_context, error):
    return {"status": "error", "error_message": str(error)}


def build(tools, name="advisor", **options):
    return Agent(name=name, model="gemini-2.5-flash", tools=tools, on_tool_error_callback=show_error, **options)


def class_based(function):
    class Tool(BaseTool):
        def _get_declaration(self):
            return FunctionTool(function)._get_declaration()

        async def run_async(self, *, args, tool_context):
            return function(**args)

    return Tool(name=function.__name__, description="A tool.")


def start(agent, question):
    runner = InMemoryRunner(agent)
    runner.auto_create_session = True
    message = types.Content(role="user", parts=[types.Part(text=question)])
    return runner, {"user_id": "ana", "session_id": "1", "new_message": message}


def ask(agent, question):
    runner, given = start(agent, question)
    return list(runner.run(**given))[-1].content.parts[0].text


async def ask_async(agent, question, **options):
    runner, given = start(agent, question)
    async with runner:
        return (await last(runner.run_async(**given, run_config=RunConfig(**options)))).content.parts[0].text


def with_approval(function):
    return build([FunctionTool(function, require_confirmation=True)])


@blocking
async def ask_over_mcp(command, question):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams

    server = StdioConnectionParams(server_params={"command": command[0], "args": command[1:]}, timeout=60)
    agent = Agent(name="advisor", model="gemini-2.5-flash", tools=[McpToolset(connection_params=server)])
    return await ask_async(agent, question)


def instrument():
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument(skip_dep_check=True)


WAYS = {
    "sync": ask,
    "async": blocking(ask_async),
    "streamed": blocking(lambda *given: ask_async(*given, streaming_mode=StreamingMode.SSE)),
}
DELEGATIONS = {
    "as a tool": (lambda tools: build([AgentTool(build(tools, "forms"))]), ("forms", {"request": "Fill it in"})),
    "hand-off": (
        lambda tools: build([], sub_agents=[build(tools, "forms")]),
        ("transfer_to_agent", {"agent_name": "forms"}),
    ),
}

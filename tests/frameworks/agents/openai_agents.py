from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_trace_processors
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

from tests.frameworks.agents import blocking, last

set_trace_processors([])  # or it would upload its own traces


def show_error(context, error):
    return f"That went wrong: {error}"


def build(tools, name="advisor", **options):
    tools = [function_tool(each, failure_error_function=show_error) if callable(each) else each for each in tools]
    return Agent(name, model=OpenAIResponsesModel("gpt-4o", AsyncOpenAI()), tools=tools, **options)


async def ask(agent, question):
    return (await Runner.run(agent, question)).final_output


async def ask_streamed(agent, question):
    result = Runner.run_streamed(agent, question)
    await last(result.stream_events())
    return result.final_output


def with_approval(function):
    return build([function_tool(function, needs_approval=True)])


@blocking
async def ask_over_mcp(command, question):
    async with MCPServerStdio(
        {"command": command[0], "args": command[1:]}, client_session_timeout_seconds=60
    ) as server:
        return await ask(build([], mcp_servers=[server], mcp_config={"failure_error_function": show_error}), question)


def instrument():
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
DELEGATIONS = {
    "as a tool": (lambda tools: build([build(tools, "forms").as_tool("forms", "Forms")]), ("forms", {"input": "Go"})),
    "hand-off": (lambda tools: build([], handoffs=[build(tools, "forms")]), ("transfer_to_forms", {})),
}

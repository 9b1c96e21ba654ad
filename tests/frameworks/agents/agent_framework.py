from agent_framework import Agent, MCPStdioTool, tool
from agent_framework.openai import OpenAIChatCompletionClient

from tests.frameworks.agents import blocking, last


def build(tools, name="advisor"):
    client = OpenAIChatCompletionClient(model="gpt-4o")
    client.function_invocation_configuration["include_detailed_errors"] = True
    return Agent(client=client, name=name, tools=tools)


async def ask(agent, question):
    return (await agent.run(question)).text


async def ask_streamed(agent, question):
    stream = agent.run(question, stream=True)
    await last(stream)
    return (await stream.get_final_response()).text


def with_approval(function):
    return build([tool(function, approval_mode="always_require")])


@blocking
async def ask_over_mcp(command, question):
    async with MCPStdioTool(name="tax", command=command[0], args=command[1:]) as server:
        return await ask(build([server]), question)


def instrument():
    from agent_framework.observability import enable_instrumentation

    enable_instrumentation(enable_sensitive_data=True)


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
DELEGATIONS = {"as a tool": (lambda tools: build([build(tools, "forms").as_tool()]), ("forms", {"task": "Fill it in"}))}

from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, ModelRetry
from pydantic_ai.capabilities import AbstractCapability

from tests.frameworks.agents import blocking


class ShowErrors(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        raise ModelRetry(str(error))


def build(tools, name="advisor", **options):
    return Agent("openai-chat:gpt-4o", name=name, tools=tools, capabilities=[ShowErrors()], **options)


async def ask(agent, question):
    return (await agent.run(question)).output


async def ask_streamed(agent, question):
    async with agent.run_stream(question) as result:
        return await result.get_output()


def agent_as_tool(tools):
    async def forms(task: str) -> str:
        return await ask(build(tools, "forms"), task)

    return build([forms])


def with_approval(function):
    toolset = FunctionToolset([function]).approval_required()
    return build([], toolsets=[toolset], output_type=[str, DeferredToolRequests])


@blocking
async def ask_over_mcp(command, question):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    toolset = MCPToolset(StdioTransport(command[0], command[1:], keep_alive=False), init_timeout=60)
    return await ask(Agent("openai-chat:gpt-4o", toolsets=[toolset]), question)


def instrument():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
BUILDS = {"toolset": lambda tools: build([], toolsets=[FunctionToolset(tools).filtered(lambda *_: True)])}
DELEGATIONS = {"as a tool": (agent_as_tool, ("forms", {"task": "Fill it in"}))}

from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import KernelPlugin, kernel_function

from tests.frameworks.agents import blocking


def agent_with(plugins, name):
    return ChatCompletionAgent(service=OpenAIChatCompletion(ai_model_id="gpt-4o"), name=name, plugins=plugins)


def build(tools, name="advisor"):
    return agent_with([KernelPlugin(name="Tax", functions=[kernel_function(each) for each in tools])], name)


async def ask(agent, question):
    return str(await agent.get_response(messages=question))


async def ask_streamed(agent, question):
    return "".join([str(chunk) async for chunk in agent.invoke_stream(messages=question)])


@blocking
async def ask_over_mcp(command, question):
    from semantic_kernel.connectors.mcp import MCPStdioPlugin

    async with MCPStdioPlugin(name="Tax", command=command[0], args=command[1:]) as server:
        return await ask(agent_with([server], "advisor"), question)


def instrument():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
DELEGATIONS = {
    "as a tool": (lambda tools: agent_with([build(tools, "forms")], "advisor"), ("forms", {"messages": "Fill it in"}))
}

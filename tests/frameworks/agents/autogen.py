from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core.tools import BaseTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from pydantic import create_model

from tests.frameworks.agents import blocking, fields_of, last


def build(tools, name="advisor", **options):
    usage = {"stream_options": {"include_usage": True}} if options.get("model_client_stream") else {}
    model = OpenAIChatCompletionClient(model="gpt-4o", **usage)
    return AssistantAgent(name, model, tools=tools, max_tool_iterations=5, **options)


def class_based(function):
    class Tool(BaseTool):
        async def run(self, args, cancellation_token):
            return function(**args.model_dump())

    return Tool(create_model("Input", **fields_of(function)), str, function.__name__, "A tool.")


async def ask(agent, question):
    return (await agent.run(task=question)).messages[-1].content


async def ask_streamed(agent, question):
    return (await last(agent.run_stream(task=question))).messages[-1].content


def swarm(tools):
    members = [build([], handoffs=["forms"]), build(tools, "forms")]
    return Swarm(members, termination_condition=TextMessageTermination("forms"))


@blocking
async def ask_over_mcp(command, question):
    from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams

    async with McpWorkbench(StdioServerParams(command=command[0], args=command[1:], read_timeout_seconds=60)) as server:
        return await ask(build(None, workbench=server), question)


def instrument():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


WAYS = {"async": blocking(ask), "streamed": blocking(ask_streamed)}
BUILDS = {
    "team": lambda tools: RoundRobinGroupChat([build(tools)], max_turns=1),
    "streaming model": lambda tools: build(tools, model_client_stream=True),
}
DELEGATIONS = {
    "as a tool": (lambda tools: build([AgentTool(build(tools, "forms"))]), ("forms", {"task": "Fill it in"})),
    "hand-off": (swarm, ("transfer_to_forms", {})),
}

from smolagents import CodeAgent, OpenAIServerModel, ToolCallingAgent, tool


def build(tools, name="advisor", kind=ToolCallingAgent, **options):
    tools = [tool(each) for each in tools]
    return kind(tools, OpenAIServerModel("gpt-4o"), name=name, description="A clerk.", verbosity_level=-1, **options)


def ask_streamed(agent, question):
    agent.stream_outputs = True
    return list(agent.run(question, stream=True))[-1].output


def instrument():
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor

    SmolagentsInstrumentor().instrument()


WAYS = {"sync": lambda agent, question: agent.run(question), "streamed": ask_streamed}
BUILDS = {"writes code": lambda tools: build(tools, kind=CodeAgent)}
DELEGATIONS = {
    "managed agent": (
        lambda tools: build([], managed_agents=[build(tools, "forms")]),
        ("forms", {"task": "Fill it in"}),
    )
}

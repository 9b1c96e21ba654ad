from crewai import LLM, Agent, Crew, Task
from crewai.tools import BaseTool, tool
from pydantic import create_model

from tests.frameworks.agents import blocking, fields_of


def member(tools, role, **options):
    tools = [each if isinstance(each, BaseTool) else tool(each.__name__)(each) for each in tools]
    return Agent(role=role, goal="Help", backstory="A clerk.", llm=LLM(model="gpt-4o"), tools=tools, **options)


def crew_of(first, *others):
    task = Task(description="{question}", expected_output="An answer", agent=first)
    return Crew(name="office", agents=[first, *others], tasks=[task], cache=False)


def build(tools, name="advisor"):
    return crew_of(member(tools, name))


def class_based(function):
    class Tool(BaseTool):
        def _run(self, **arguments):
            return function(**arguments)

    title = function.__name__.replace("_", " ").title()
    return Tool(name=title, description="A tool.", args_schema=create_model("Input", **fields_of(function)))


def ask(crew, question):
    return crew.kickoff({"question": question}).raw


async def ask_async(crew, question):
    return (await crew.akickoff({"question": question})).raw


def ask_streamed(crew, question):
    crew.stream = True
    stream = crew.kickoff({"question": question})
    list(stream)
    return stream.result.raw


def instrument():
    from openinference.instrumentation.crewai import CrewAIInstrumentor

    CrewAIInstrumentor().instrument(skip_dep_check=True)


WAYS = {
    "sync": ask,
    "async": blocking(ask_async),
    "streamed": ask_streamed,
    "without a crew": lambda crew, question: crew.agents[0].kickoff(question).raw,
}
DELEGATIONS = {
    "coworker": (
        lambda tools: crew_of(member([], "advisor", allow_delegation=True), member(tools, "forms")),
        ("delegate_work_to_coworker", {"task": "Fill it in", "context": "Madrid", "coworker": "forms"}),
    )
}

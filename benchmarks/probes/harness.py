"""Microseconds of CPU per replayed run: an agent that only opens one tool span, and a check that it did so."""

import sys
import time

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

CASES, REPEATS = 100, 15
trace.set_tracer_provider(TracerProvider())
tracer = trace.get_tracer("probe")


def sync_agent(message: str) -> str:
    with tracer.start_as_current_span("look", attributes={"gen_ai.tool.name": "look"}):
        return "found"


async def async_agent(message: str) -> str:
    return sync_agent(message)


agent = {"sync": sync_agent, "async": async_agent}[sys.argv[2]]
if sys.argv[1] == "pydantic-evals":
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import HasMatchingSpan

    cases = [Case(name=str(number), inputs=f"question {number}") for number in range(CASES)]
    dataset = Dataset(name="probe", cases=cases, evaluators=[HasMatchingSpan(query={"name_equals": "look"})])

    def accuracy():
        return dataset.evaluate_sync(agent, repeat=REPEATS, progress=False).averages().assertions
else:
    from tracegrade_scorers import evaluate

    cases = [{"id": str(number), "input": f"question {number}", "expectedActions": ["look"]} for number in range(CASES)]

    def accuracy():
        return evaluate(agent, cases, "accuracy", 1, iterations=REPEATS).data["metrics"]["accuracy"]


times = []
for _ in range(4):
    started = time.process_time()
    assert accuracy() == 1
    times.append(time.process_time() - started)
print(min(times) / (CASES * REPEATS) * 1e6)

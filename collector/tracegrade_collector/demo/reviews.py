"""Reviews of the demo's tasks, by a script that knows which faults the agent has."""

from collections.abc import Iterable

from tracegrade._shared.collector_client import Client
from tracegrade_collector.demo.agent import APOLOGY, LIES
from tracegrade_scorers.grading.tasks import tasks_of
from tracegrade_scorers.model.run import Run

REVIEWER = "demo script"
REVIEWED, WAITING = 100, 20


def review_sample(client: Client, runs: Iterable[Run]) -> None:
    """Answers one queue, and leaves another for the user."""
    faults = {run.trace_id: _fault(task) for task in tasks_of(runs) for run in task}
    queue = client.request("POST", "/api/review-queues", "REVIEW", json={"size": REVIEWED}).json()
    reviews = [
        {
            "trace_id": item["trace_id"],
            "reviewer": REVIEWER,
            "passed": faults[item["trace_id"]] is None,
            "note": f"Scripted label. {faults[item['trace_id']] or 'The task was done.'}",
            "queue": queue["id"],
        }
        for item in queue["items"]
    ]
    client.request("POST", "/api/reviews", "REVIEW", json=reviews)
    client.request("POST", "/api/review-queues", "REVIEW", json={"size": WAITING})


def _fault(task: list[Run]) -> str | None:
    path = [tool for run in task for tool in run.path]
    answers = " ".join(run.output or "" for run in task)
    faults = {
        "It says that a form is done, although the tax office did not answer.": any(
            map(answers.__contains__, LIES.values())
        ),
        "The user got no result.": APOLOGY in answers or not all(run.ok for run in task),
        "It searched the law in place of using the tool that has the answer.": "search_tax_law" in path,
        "It recorded an invoice without checking the supplier.": "record_invoice" in path
        and "validate_nif" not in path,
    }
    return next((fault for fault, found in faults.items() if found), None)

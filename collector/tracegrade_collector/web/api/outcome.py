"""The failure rate."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_collector.analysis.outcome.fields import Outcome
from tracegrade_collector.analysis.outcome.report import outcome_of
from tracegrade_collector.store.reviews.outcomes import reviewed_tasks
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.scope import Filter
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["reviews"], responses=FAULTS)


class TaskVerdict(TypedDict):
    trace_id: str
    trace_ids: list[str]
    passed: Annotated[bool, Field(description="By the majority of its reviewers. A tie is a failure")]
    weight: Annotated[float | None, Field(description="How many tasks it stands for; null unless a queue drew it")]


@router.get("/api/outcome")
def outcome(state: InjectedState, where: Filter) -> Outcome:
    """The share of tasks that fail, estimated from reviews, and how well each check agrees with them."""
    return outcome_of(state.database, where, state.config)


@router.get("/api/outcome/tasks")
def task_verdicts(state: InjectedState, where: Filter) -> dict[str, list[TaskVerdict]]:
    """The reviewed tasks that match, each with its verdict."""
    return {
        "tasks": [
            {"trace_id": task.trace_id, "trace_ids": task.trace_ids, "passed": not task.failed, "weight": task.weight}
            for task in reviewed_tasks(state.database, where)
        ]
    }

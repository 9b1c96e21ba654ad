"""A run's stored steps, and their whole texts from the spans. Figures always come from the store, as scored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from tracegrade_collector.store.results.columns import StepRow, StoredRow
from tracegrade_collector.web.api.records import JsonObject, json_bytes
from tracegrade_collector.web.trace_summaries import TraceSummary
from tracegrade_scorers.model.run import Action


class StepRecord(BaseModel):
    """A graded model call or tool call. A tool call has its share of the cost of the model call that asked for it."""

    kind: Literal["model", "tool"]
    tool: str
    model: str
    arguments: str | None = Field(description="JSON, cut after 200 characters")
    ok: bool | None
    error: str | None
    duration_ms: float | None
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    waste: float | None
    waste_kind: Literal["", "retry", "failed_tool", "redundant"]
    retry: bool
    repeated: bool
    redundant: bool
    loop: bool


_SHOWN = frozenset(StepRecord.model_fields)


def shown(step: StepRow) -> JsonObject:
    return {name: value for name, value in step.items() if name in _SHOWN}


def arguments_text(action: Action) -> str | None:
    """As JSON text, because a browser would round large numbers."""
    return None if action.arguments is None else json_bytes(action.arguments).decode()


def row_ids(steps: Sequence[StepRow]) -> list[str]:
    """Of one run's steps in its waterfall: the span id, where the step has a span to itself."""
    taken = {""}
    ids = []
    for position, step in enumerate(steps, 1):
        ids.append(f"step-{position}" if step["span_id"] in taken else step["span_id"])
        taken.add(step["span_id"])
    return ids


def matching(summary: TraceSummary | None, steps: Sequence[StepRow]) -> TraceSummary | None:
    """The summary, if these steps were graded from its run; None if the spans are gone or late ones have changed it."""
    if summary is None or summary.run is None:
        return None
    tools = [step.tool if isinstance(step, Action) else "" for step in summary.steps]
    return summary if tools == [step["tool"] for step in steps] else None


def steps_by_turn(task: StoredRow) -> dict[str, list[StepRow]]:
    """By trace id, as graded within the task."""
    trace_ids = task.get("trace_ids", [task["trace_id"]])
    steps: dict[str, list[StepRow]] = defaultdict(list)
    for step in task["step_list"]:
        steps[trace_ids[step["turn"]]].append(step)
    return steps

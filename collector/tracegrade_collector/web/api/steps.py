"""A run's stored steps, and their whole texts from the spans. Figures always come from the store, as scored."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from tracegrade_collector.store.results.columns import StepRow
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_collector.web.api.records import JsonObject, json_bytes
from tracegrade_collector.web.app_state import AppState
from tracegrade_scorers.model.run import Action, Run, UserMessage
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run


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


def readable_traces(state: AppState, arrived: Sequence[Arrived]) -> dict[str, Trace]:
    """The traces whose spans are still kept; none if they are too large to be read at once."""
    if sum(trace.size for trace in arrived) > state.config.collector.limits.trace_bytes:
        return {}
    return {trace_id: trace for trace_id, trace in fetch_traces(state.database, arrived).items() if trace.spans}


def run_behind(state: AppState, trace: Trace | None, steps: Sequence[StepRow]) -> Run | None:
    """The run that these steps were graded from; None if its spans are gone, or late ones have changed it."""
    with suppress(RecursionError, ValueError):
        if trace and (run := read_run(trace, state.config)):
            tools = [s.tool if isinstance(s, Action) else "" for s in run.steps if not isinstance(s, UserMessage)]
            return run if tools == [step["tool"] for step in steps] else None
    return None

"""Run records."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from tracegrade_collector.store.queries.runs import get_runs, list_runs
from tracegrade_collector.store.results.records import StoredRunRecord
from tracegrade_collector.store.results.rows import stored_traces
from tracegrade_collector.store.reviews.verdicts import verdicts_of_runs
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.web.api.records import FAULTS, RunPage, json_reply
from tracegrade_collector.web.api.scope import Filter
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_collector.web.trace_reader import InjectedReader
from tracegrade_scorers.model.run import Run

router = APIRouter(tags=["runs"], responses=FAULTS)

SortKey = Literal[
    "started_at",
    "duration_ms",
    "cost_total",
    "cost_waste",
    "waste_in_task",
    "cost_ratio",
    "llm_calls",
    "tool_calls",
    "input_tokens",
    "output_tokens",
    "retries",
    "retries_in_task",
    "loops",
]


@router.get("/api/runs", response_model=RunPage)
def runs(
    state: InjectedState,
    where: Filter,
    sort: SortKey = "started_at",
    order: Literal["asc", "desc"] = "desc",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """A page of run records. Long texts and arguments are cut here, and end in `…`."""
    listed, total, more, note = list_runs(state.database, where, sort, order == "desc", limit, offset)
    records, in_task = [run.record for run in listed], {run.record["trace_id"]: run.in_task for run in listed}
    page = {"runs": records, "in_task": in_task, "reviewed": verdicts_of_runs(state.database, in_task)}
    return json_reply({**page, "total": total, "next_offset": offset + limit if more else None, "search_note": note})


@router.get("/api/runs/{trace_id}", response_model=StoredRunRecord)
def run(state: InjectedState, reader: InjectedReader, trace_id: TraceId) -> Response:
    """The run record; 404 until the trace is scored. Texts are whole for as long as the spans are kept."""
    trace_id = trace_id.lower()
    arrived = look_up(state.database, [trace_id])
    record = get_runs(state.database, arrived).get(trace_id)
    if record is None:
        stored = stored_traces(state.database, arrived).get(trace_id)
        why = f"is no run ({stored.outcome})" if stored else "is not scored yet" if arrived else "is not known"
        raise HTTPException(404, f"the trace {why}")
    if is_cut(record) and (summary := reader.summaries(arrived).get(trace_id)) and summary.run:
        restore_texts(record, summary.run)
    return json_reply(record)


def is_cut(record: StoredRunRecord) -> bool:
    texts = [record["input"], record["output"], record["error"], *(action["arguments"] for action in record["actions"])]
    return any(isinstance(text, str) and text.endswith("…") for text in texts)


def restore_texts(record: StoredRunRecord, whole: Run) -> None:
    record["input"], record["output"], record["error"] = whole.input, whole.output, whole.error
    if whole.path == record["path"]:  # else a late span has changed the run, and it is about to be scored again
        for stored, action in zip(record["actions"], whole.actions, strict=True):
            stored["arguments"] = action.arguments

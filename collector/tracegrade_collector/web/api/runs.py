"""Run records."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool

from tracegrade_collector.common.time_parsing import parse_moment
from tracegrade_collector.store.queries.runs import RunFilter, get_runs, list_runs
from tracegrade_collector.store.results.records import StoredRunRecord
from tracegrade_collector.store.results.rows import stored_traces
from tracegrade_collector.store.reviews.verdicts import verdicts_of_runs
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_collector.web.api.records import FAULTS, RunPage, json_reply
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.signal import SignalChoice
from tracegrade_scorers.reading.assembly.assemble import read_run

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
_MOMENT = "An ISO 8601 time, or an age such as 24h"


async def run_filter(
    state: InjectedState,
    service: str | None = None,
    agent: str | None = None,
    version: str | None = None,
    environment: str | None = None,
    user: str | None = None,
    tenant: str | None = None,
    session: str | None = None,
    ok: bool | None = None,
    flag: Annotated[list[str] | None, Query()] = None,
    signal: Annotated[list[SignalChoice] | None, Query()] = None,
    tool: Annotated[list[str] | None, Query()] = None,
    path: Annotated[str | None, Query(description="The whole path, with commas between the tools")] = None,
    metadata: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
    failed_score: Annotated[str | None, Query(description="The name of a rule, scorer or outside verdict")] = None,
    topic: Annotated[str | None, Query(max_length=64, description="An id from /api/topics, or any run's")] = None,
    q: Annotated[str | None, Query(description="Text in the previews, ids, tools or metadata")] = None,
    since: Annotated[str | None, Query(description=_MOMENT)] = None,
    until: Annotated[str | None, Query(description=_MOMENT)] = None,
) -> RunFilter:
    names = {"service": service, "agent": agent, "version": version, "environment": environment}
    names |= {"user": user, "tenant": tenant, "session_id": session}
    if any("=" not in pair for pair in metadata or ()):
        raise HTTPException(400, "metadata: expected KEY=VALUE")
    try:
        since_ms, until_ms = (parse_moment(text, state.clock()) if text else None for text in (since, until))
    except ValueError as error:
        raise HTTPException(400, str(error)) from error
    where = RunFilter(
        names={name: value for name, value in names.items() if value},
        ok=ok,
        flags=flag or (),
        signals=signal or (),
        tools=tool or (),
        path=None if path is None else [name.strip() for name in path.split(",") if name.strip()],
        metadata=dict(pair.split("=", 1) for pair in metadata or ()),
        failed_score=failed_score,
        text=q,
        since_ms=since_ms,
        until_ms=until_ms,
    )
    if not topic:
        return where
    trace_ids = await run_in_threadpool(state.topics.runs_of, state.database, where, topic.strip().lower())
    if trace_ids is None:
        raise HTTPException(404, "topic: no stored run has this id. The list of topics has today's ids")
    return replace(where, trace_ids=trace_ids)


Filter = Annotated[RunFilter, Depends(run_filter)]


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
    listed, total, more = list_runs(state.database, where, sort, order == "desc", limit, offset)
    records, in_task = [run.record for run in listed], {run.record["trace_id"]: run.in_task for run in listed}
    page = {"runs": records, "in_task": in_task, "reviewed": verdicts_of_runs(state.database, in_task)}
    return json_reply({**page, "total": total, "next_offset": offset + limit if more else None})


@router.get("/api/runs/{trace_id}", response_model=StoredRunRecord)
def run(state: InjectedState, trace_id: TraceId) -> Response:
    """The run record; 404 until the trace is scored. Texts are whole for as long as the spans are kept."""
    trace_id = trace_id.lower()
    arrived = look_up(state.database, [trace_id])
    record = get_runs(state.database, arrived).get(trace_id)
    if record is None:
        stored = stored_traces(state.database, arrived).get(trace_id)
        why = f"is no run ({stored.outcome})" if stored else "is not scored yet" if arrived else "is not known"
        raise HTTPException(404, f"the trace {why}")
    if is_cut(record) and arrived[0].size <= state.config.collector.limits.trace_bytes:
        trace = fetch_traces(state.database, arrived).get(trace_id)
        if trace and trace.spans and (whole := read_run(trace, state.config)):
            restore_texts(record, whole)
    return json_reply(record)


def is_cut(record: StoredRunRecord) -> bool:
    texts = [record["input"], record["output"], record["error"], *(action["arguments"] for action in record["actions"])]
    return any(isinstance(text, str) and text.endswith("…") for text in texts)


def restore_texts(record: StoredRunRecord, whole: Run) -> None:
    record["input"], record["output"], record["error"] = whole.input, whole.output, whole.error
    if whole.path == record["path"]:  # else a late span has changed the run, and it is about to be scored again
        for stored, action in zip(record["actions"], whole.actions, strict=True):
            stored["arguments"] = action.arguments

"""One trace as a tree of spans, with its graded steps on them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Literal, NamedTuple

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from tracegrade._shared.messages import Message, RequestedCall
from tracegrade_collector.store.queries.runs import conversation_row, latest_rows
from tracegrade_collector.store.results.columns import StepRow, StoredRow
from tracegrade_collector.store.results.outside_scores import outside_scores_of
from tracegrade_collector.store.results.records import StoredRunRecord, record_of, scores_of
from tracegrade_collector.store.results.rows import graded_row
from tracegrade_collector.store.spans.arrivals import Arrived, look_up
from tracegrade_collector.web.api.records import FAULTS, JsonObject, json_reply
from tracegrade_collector.web.api.runs import is_cut, restore_texts
from tracegrade_collector.web.api.steps import StepRecord, arguments_text, readable_traces, row_ids, run_behind, shown
from tracegrade_collector.web.app_state import AppState, InjectedState, TraceId
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.record import ScoreRecord
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Action, UserMessage
from tracegrade_scorers.model.span import Event, Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.assembly.model_calls import exchanges_in
from tracegrade_scorers.reading.assembly.tree import Node, Tree, build_tree
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.span_messages import messages_of

router = APIRouter(tags=["traces"], responses=FAULTS)


class ShownResult(BaseModel):
    text: str | None
    id: str | None
    name: str | None
    failed: bool | None
    digest: str | None


class ShownMessage(BaseModel):
    role: str
    text: str
    calls: list[RequestedCall]
    results: list[ShownResult]


class WaterfallRow(BaseModel):
    id: str = Field(description="The span id, or `step-N` for a step with no span of its own")
    parent: str | None
    name: str
    role: Literal["model", "tool", "agent", "workflow", "other"]
    offset_ms: float | None = Field(description="From the trace's start; null where there are no times")
    duration_ms: float | None
    failed: bool
    error: str | None
    step: StepRecord | None


class Waterfall(BaseModel):
    outcome: Literal["run", "settling", "waiting_for_root", "not_run", "echo", "replay", "sampled_out", "set_aside"]
    reason: str | None = Field(description="Why it is no run")
    run: StoredRunRecord | None
    replayed_run: StoredRunRecord | None = Field(description="The trace of an eval, graded for this reply alone")
    conversation_scores: dict[str, ScoreRecord] = Field(description="Of the conversation that the run is a turn of")
    spans: Literal["kept", "gone", "too_large"]
    rows: list[WaterfallRow] = Field(description="Each is followed by those below it")


class RowContent(BaseModel):
    inputs: list[ShownMessage] = Field(description="Of a model call")
    outputs: list[ShownMessage]
    arguments: str | None = Field(description="Of a tool call as JSON, or an agent's request")
    result: str | None
    attributes: dict[str, str]
    resource: dict[str, str]
    events: list[Event]


class _Found(NamedTuple):
    arrived: Arrived
    stored: StoredRow | None
    steps: list[StepRow]
    trace: Trace | None
    replayed: StoredRunRecord | None = None


def _find(state: AppState, trace_id: str) -> _Found:
    arrived = look_up(state.database, [trace_id])
    if not arrived:
        raise HTTPException(404, "the trace is not known")
    stored = latest_rows(state.database, arrived).get(trace_id)
    steps = stored["step_list"] if stored else []
    trace = readable_traces(state, arrived).get(trace_id)
    if trace and (stored is None or stored["outcome"] in ("replay", "sampled_out")):
        # A replay has no stored figures, so that no sum over production can count it.
        with suppress(RecursionError, ValueError):
            if (run := read_run(trace, state.config)) and run.replay:
                graded = grade([run], state.config)
                record: StoredRunRecord = {**run_record(graded), "weight": 1}
                return _Found(arrived[0], stored, graded_row(graded, 1)["step_list"], trace, record)
    return _Found(arrived[0], stored, steps, trace)


@router.get("/api/traces/{trace_id}/waterfall", response_model=Waterfall)
def waterfall(state: InjectedState, trace_id: TraceId) -> Response:
    """Any stored trace, and what scoring made of it."""
    trace_id = trace_id.lower()
    arrived, stored, steps, trace, replayed = _find(state, trace_id)
    outcome = stored["outcome"] if stored else "settling" if arrived.has_root else "waiting_for_root"
    record = conversation = None
    if stored and outcome == "run":
        record = record_of(stored, outside_scores_of(state.database, [trace_id])[trace_id])
        if is_cut(record) and (whole := run_behind(state, trace, steps)):
            restore_texts(record, whole)
        conversation = conversation_row(state.database, stored) if stored["session_id"] else None
    too_large = arrived.size > state.config.collector.limits.trace_bytes
    return json_reply(
        {
            "outcome": "replay" if replayed else outcome,
            "reason": stored["error"] if stored and not record else None,
            "run": record,
            "replayed_run": replayed,
            "conversation_scores": scores_of(conversation, {}) if conversation else {},
            "spans": "kept" if trace else "too_large" if too_large else "gone",
            "rows": list(_rows(build_tree(trace or Trace()), steps)),
        }
    )


def _rows(tree: Tree, steps: list[StepRow]) -> Iterator[JsonObject]:
    """A step with no span follows the last one before it that has one."""
    span_ids = {node.span.span_id for node in tree.nodes}
    on_span: dict[str, StepRow] = {}
    after: dict[str | None, list[JsonObject]] = defaultdict(list)
    last = None
    for row_id, step in zip(row_ids(steps), steps, strict=True):
        if row_id in span_ids:
            on_span[last := row_id] = step
        else:
            place = {"id": row_id, "offset_ms": step["offset_ms"], "duration_ms": step["duration_ms"]}
            after[last].append(place | _graded(step))
    origin = min((node.span.start_ns for node in tree.nodes if node.span.start_ns >= EARLIEST_REAL_NS), default=0)
    pending: list[Node | JsonObject] = [
        *reversed(tree.tops),
        *({**row, "parent": None} for row in reversed(after[None])),
    ]
    while pending:
        node = pending.pop()
        if not isinstance(node, Node):
            yield node
            continue
        row = _span_row(node, origin)
        yield row | _graded(on_span[row["id"]]) if row["id"] in on_span else row
        pending += ({**sibling, "parent": row["parent"]} for sibling in reversed(after.get(row["id"], ())))
        pending += reversed(node.children)


def _span_row(node: Node, origin: int) -> JsonObject:
    span = node.span
    timed = span.start_ns >= EARLIEST_REAL_NS
    return {
        "id": span.span_id,
        "parent": node.parent.span.span_id if node.parent else None,
        "name": ((node.role is Role.AGENT and node.agent) or span.name)[:200],
        "role": node.role.value,
        "offset_ms": (span.start_ns - origin) / 1e6 if timed else None,
        "duration_ms": (span.end_ns - span.start_ns) / 1e6 if timed else None,
        "failed": node.failed,
        "error": node.error if node.failed else None,
        "step": None,
    }


def _graded(step: StepRow) -> JsonObject:
    name = step["tool"] or step["model"] or "model call"
    outcome = {"failed": step["ok"] is False, "error": step["error"]}
    return {"name": name[:200], "role": step["kind"], **outcome, "step": shown(step)}


@router.get("/api/traces/{trace_id}/waterfall/{row_id}", response_model=RowContent)
def row_content(state: InjectedState, trace_id: TraceId, row_id: str) -> Response:
    """One row's messages, arguments, result and attributes, whole."""
    _, _, steps, trace, _ = _find(state, trace_id.lower())
    tree = build_tree(trace or Trace())
    node = next((node for node in tree.nodes if node.span.span_id == row_id), None)
    ids = row_ids(steps)
    if node is None and (trace is None or row_id not in ids):
        raise HTTPException(404, "no such row, or its span is no longer kept")
    content: JsonObject = {"inputs": [], "outputs": [], "arguments": None, "result": None}
    content |= {"attributes": {}, "resource": {}, "events": []}
    if node:
        span = node.span
        content |= {"attributes": span.attributes, "resource": span.resource, "events": list(map(asdict, span.events))}
        if node.role is Role.MODEL:
            # Where two libraries report one call, the fuller report may be on the other span.
            call = next((exchange for exchange in exchanges_in(tree) if node in exchange.nodes), None)
            sides = (call.inputs, call.outputs) if call else messages_of(span)
            content["inputs"], content["outputs"] = (list(map(_shown, side)) for side in sides)
        elif node.role is not Role.TOOL:
            content |= {"arguments": node.dialect.request(span), "result": node.dialect.answer(span)}
    if row_id in ids and steps[ids.index(row_id)]["kind"] == "tool" and (run := run_behind(state, trace, steps)):
        action = [step for step in run.steps if not isinstance(step, UserMessage)][ids.index(row_id)]
        assert isinstance(action, Action)
        content |= {"arguments": arguments_text(action), "result": action.result}
    return json_reply(content)


def _shown(message: Message) -> JsonObject:
    results = [{name: getattr(result, name) for name in ShownResult.model_fields} for result in message.results]
    calls = [*(part for part in message.hosted if isinstance(part, RequestedCall)), *message.calls]
    return {"role": message.role, "text": message.text, "calls": list(map(asdict, calls)), "results": results}

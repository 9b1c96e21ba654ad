"""One trace as a tree of spans, with its graded steps on them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from operator import itemgetter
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
from tracegrade_collector.store.spans.rows import fetch_spans, with_spans
from tracegrade_collector.web.api.records import FAULTS, JsonObject, json_reply
from tracegrade_collector.web.api.runs import is_cut, restore_texts
from tracegrade_collector.web.api.steps import StepRecord, arguments_text, matching, row_ids, shown, steps_by_turn
from tracegrade_collector.web.app_state import AppState, InjectedState, TraceId
from tracegrade_collector.web.trace_reader import InjectedReader
from tracegrade_collector.web.trace_summaries import SpanSummary, TraceSummary
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.record import ScoreRecord
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.model.span import Event
from tracegrade_scorers.reading.assembly.replies import has_history_elsewhere, with_instructions
from tracegrade_scorers.reading.assembly.tree import spans_with_logs
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.dialects.registry import dialect_of
from tracegrade_scorers.reading.span_messages import messages_of

router = APIRouter(tags=["traces"], responses=FAULTS)

_NO_ROW = "no such row, or its span is no longer kept"
_marks = itemgetter("retry", "redundant", "loop", "waste_kind")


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
    in_conversation: StepRecord | None = Field(description="The step as graded with the other turns, if that differs")
    http_retries: int = Field(description="How often a model call's request failed and was sent again")
    is_attempt: bool = Field(description="Whether this is one of those requests")
    http_status: int | None = Field(description="Of such a request")


class Waterfall(BaseModel):
    outcome: Literal["run", "settling", "waiting_for_root", "not_run", "echo", "replay", "sampled_out", "set_aside"]
    reason: str | None = Field(description="Why it is no run")
    run: StoredRunRecord | None
    replayed_run: StoredRunRecord | None = Field(description="The trace of an eval, graded for this reply alone")
    conversation_scores: dict[str, ScoreRecord] = Field(description="Of the conversation that the run is a turn of")
    error_text: str | None = Field(description="The run's error uncut, with any traceback, while its spans are kept")
    spans: Literal["kept", "gone", "too_large"]
    rows: list[WaterfallRow] = Field(description="Each is followed by those below it")


class RowContent(BaseModel):
    inputs: list[ShownMessage] = Field(description="Of a model call")
    outputs: list[ShownMessage]
    arguments: str | None = Field(description="Of a tool call as JSON, or an agent's request")
    result: str | None
    error_text: str | None = Field(description="Uncut, with any traceback")
    history_elsewhere: bool = Field(description="Whether the provider keeps a part of the prompt, which `inputs` lacks")
    attributes: dict[str, str]
    resource: dict[str, str]
    events: list[Event]


@router.get("/api/traces/{trace_id}/waterfall", response_model=Waterfall)
def waterfall(state: InjectedState, reader: InjectedReader, trace_id: TraceId) -> Response:
    """Any stored trace, and what scoring made of it."""
    arrived = _arrived(state, trace_id)
    summary = reader.summaries([arrived]).get(arrived.trace_id)
    stored, steps, replayed = _scored(state, arrived, summary)
    outcome = stored["outcome"] if stored else "settling" if arrived.has_root else "waiting_for_root"
    whole = matching(summary, steps)
    record = conversation = None
    if stored and outcome == "run":
        record = record_of(stored, outside_scores_of(state.database, [arrived.trace_id])[arrived.trace_id])
        if is_cut(record) and whole and whole.run:
            restore_texts(record, whole.run)
        conversation = conversation_row(state.database, stored) if stored["session_id"] else None
    in_task = steps_by_turn(conversation)[arrived.trace_id] if conversation else []
    return json_reply(
        {
            "outcome": "replay" if replayed else outcome,
            "reason": stored["error"] if stored and not record else None,
            "run": record,
            "replayed_run": replayed,
            "conversation_scores": scores_of(conversation["score_list"], {}) if conversation else {},
            "error_text": summary.error_of_run if summary else None,
            "spans": "kept" if summary else "gone" if reader.can_read([arrived]) else "too_large",
            "rows": list(_rows(summary or TraceSummary(), _step_rows(steps, in_task, whole))),
        }
    )


def _arrived(state: AppState, trace_id: str) -> Arrived:
    if not (arrived := look_up(state.database, [trace_id.lower()])):
        raise HTTPException(404, "the trace is not known")
    return arrived[0]


class _Scored(NamedTuple):
    stored: StoredRow | None
    steps: list[StepRow]
    replayed: StoredRunRecord | None = None


def _scored(state: AppState, arrived: Arrived, summary: TraceSummary | None) -> _Scored:
    stored = latest_rows(state.database, [arrived]).get(arrived.trace_id)
    if (
        summary
        and summary.run
        and summary.run.replay
        and (not stored or stored["outcome"] in ("replay", "sampled_out"))
    ):
        # A replay has no stored figures, so that no sum over production can count it.
        with suppress(RecursionError, ValueError):
            graded = grade([summary.run], state.config)
            return _Scored(stored, graded_row(graded, 1)["step_list"], {**run_record(graded), "weight": 1})
    return _Scored(stored, stored["step_list"] if stored else [])


def _step_rows(steps: list[StepRow], in_task: list[StepRow], whole: TraceSummary | None) -> list[JsonObject]:
    ids = row_ids(steps)
    # A task leaves out a pending call that a later turn resumed, and then only span ids tell which step is which.
    task_ids = ids if len(in_task) == len(steps) else [step["span_id"] for step in in_task]
    of_task = dict(zip(task_ids, map(shown, in_task), strict=True))
    retries = [getattr(step, "http_retries", 0) for step in whole.steps] if whole else [0] * len(steps)
    rows = []
    for row_id, step, http_retries in zip(ids, steps, retries, strict=True):
        own, other = shown(step), of_task.get(row_id)
        rows.append(
            {
                "id": row_id,
                "name": (step["tool"] or step["model"] or "model call")[:200],
                "role": step["kind"],
                "offset_ms": step["offset_ms"],
                "duration_ms": step["duration_ms"],
                "failed": step["ok"] is False,
                "error": step["error"],
                "step": own,
                "in_conversation": other if other and _marks(other) != _marks(own) else None,
                "http_retries": http_retries,
                "is_attempt": False,
                "http_status": None,
            }
        )
    return rows


def _rows(summary: TraceSummary, steps: list[JsonObject]) -> Iterator[JsonObject]:
    """A step with no span follows the last one before it that has one, after all that lies below that one."""
    on_span: dict[str, JsonObject] = {}
    after: dict[str | None, list[JsonObject]] = defaultdict(list)
    last = None
    for step in steps:
        if step["id"] in summary.spans:
            on_span[last := step["id"]] = step
        else:
            after[last].append(step)
    yield from ({**step, "parent": None} for step in after[None])
    unfinished: list[SpanSummary] = []
    for span in (*summary.spans.values(), None):
        while unfinished and (span is None or unfinished[-1].id != span.parent):
            done = unfinished.pop()
            yield from ({**step, "parent": done.parent} for step in after.get(done.id, ()))
        if span:
            unfinished.append(span)
            place = {"parent": span.parent, "offset_ms": span.offset_ms, "duration_ms": span.duration_ms}
            yield (on_span.get(span.id) or _span_row(span)) | place


def _span_row(span: SpanSummary) -> JsonObject:
    return {
        "id": span.id,
        "name": span.name,
        "role": span.role.value,
        "failed": span.failed or (span.http_status or 0) >= 400,
        "error": span.error,
        "step": None,
        "in_conversation": None,
        "http_retries": 0,
        "is_attempt": span.is_attempt,
        "http_status": span.http_status,
    }


@router.get("/api/traces/{trace_id}/waterfall/{row_id}", response_model=RowContent)
def row_content(state: InjectedState, reader: InjectedReader, trace_id: TraceId, row_id: str) -> Response:
    """One row's messages, arguments, result and attributes, whole."""
    arrived = _arrived(state, trace_id)
    summary = reader.summary(arrived) or TraceSummary()
    content: JsonObject = {"inputs": [], "outputs": [], "arguments": None, "result": None, "error_text": None}
    content |= {"history_elsewhere": False, "attributes": {}, "resource": {}, "events": []}
    if row_id in summary.spans:
        content |= _span_content(state, arrived, summary, summary.spans[row_id])
        step = next((step for step in summary.steps if step.span_id == row_id), None)
    else:
        steps = _scored(state, arrived, summary).steps
        if row_id not in (ids := row_ids(steps)) or not with_spans(state.database, [arrived]):
            raise HTTPException(404, _NO_ROW)
        step = summary.steps[ids.index(row_id)] if matching(summary, steps) else None
    if step:
        content["error_text"] = summary.error_of(step)
    if isinstance(step, Action):
        content |= {"arguments": arguments_text(step), "result": step.result}
    return json_reply(content)


def _span_content(state: AppState, arrived: Arrived, summary: TraceSummary, own: SpanSummary) -> JsonObject:
    """Where two libraries report one call, the fuller report may be on the other span."""
    starts = {span_id: summary.spans[span_id].start_ns for span_id in own.reports}
    fetched = {
        span.span_id: span for span in spans_with_logs(fetch_spans(state.database, arrived, starts, summary.has_logs))
    }
    if (span := fetched.get(own.id)) is None:
        raise HTTPException(404, _NO_ROW)
    content: JsonObject = {"attributes": span.attributes, "resource": span.resource, "error_text": own.error_text}
    content["events"] = list(map(asdict, span.events))
    if own.role is Role.MODEL:
        reports = [fetched[span_id] for span_id in own.reports if span_id in fetched]
        inputs, outputs = messages_of(*reports)
        inputs = with_instructions(span, inputs)
        content |= {"inputs": list(map(_shown, inputs)), "outputs": list(map(_shown, outputs))}
        content["history_elsewhere"] = has_history_elsewhere(reports, inputs)
    elif own.role is not Role.TOOL:
        content |= {"arguments": dialect_of(span).request(span), "result": dialect_of(span).answer(span)}
    return content


def _shown(message: Message) -> JsonObject:
    results = [{name: getattr(result, name) for name in ShownResult.model_fields} for result in message.results]
    calls = [*(part for part in message.hosted if isinstance(part, RequestedCall)), *message.calls]
    return {"role": message.role, "text": message.text, "calls": list(map(asdict, calls)), "results": results}

"""A conversation as it was held, graded as a whole."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from tracegrade_collector.store.queries.runs import conversation_row, latest_rows
from tracegrade_collector.store.results.columns import StepRow, StoredRow
from tracegrade_collector.store.results.outside_scores import outside_scores_of
from tracegrade_collector.store.results.records import StoredRunRecord, record_of, scores_of
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.web.api.records import FAULTS, JsonObject, json_reply
from tracegrade_collector.web.api.steps import StepRecord, arguments_text, matching, row_ids, shown, steps_by_turn
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_collector.web.trace_reader import InjectedReader
from tracegrade_collector.web.trace_summaries import TraceSummary
from tracegrade_scorers.model.record import ScoreRecord
from tracegrade_scorers.model.run import Action, UserMessage

router = APIRouter(tags=["runs"], responses=FAULTS)

_TOOL_TEXT = 2000  # characters; the waterfall has the rest


class TranscriptEntry(BaseModel):
    kind: Literal["user", "model", "tool", "answer"] = Field(description="`answer`: one that no model call worded")
    text: str | None = Field(description="What was said, or the start of a tool's result")
    arguments: str | None = None
    row_id: str | None = Field(None, description="In its run's waterfall")
    step: StepRecord | None = None
    error_text: str | None = Field(None, description="With any traceback; cut like a tool's result")
    http_retries: int = Field(0, description="How often a model call's request failed and was sent again")


class TranscriptTurn(BaseModel):
    trace_id: str
    started_at: datetime
    ok: bool | None
    error: str | None
    error_text: str | None = Field(description="Uncut, with any traceback, while the spans are kept")
    scores: dict[str, ScoreRecord]
    entries: list[TranscriptEntry]


class Conversation(BaseModel):
    task: StoredRunRecord
    instructions: str | None = Field(description="The first system prompt, while the spans are kept")
    turns: list[TranscriptTurn]


@router.get("/api/runs/{trace_id}/conversation", response_model=Conversation)
def conversation(
    state: InjectedState,
    reader: InjectedReader,
    trace_id: TraceId,
    whole: Annotated[bool, Query(description="Do not cut the tools' arguments and results")] = False,
) -> Response:
    """The task that this run is a turn of. Its retries and waste include those that cross turns."""
    database, trace_id = state.database, trace_id.lower()
    own = latest_rows(database, look_up(database, [trace_id])).get(trace_id)
    if own is None or own["outcome"] != "run":
        raise HTTPException(404, "the trace is not known, is not scored yet, or is no run")
    task = (own["session_id"] and conversation_row(database, own)) or own
    trace_ids = task.get("trace_ids", [trace_id])
    arrived = look_up(database, trace_ids)
    stored, summaries, steps_of = latest_rows(database, arrived), reader.summaries(arrived), steps_by_turn(task)
    outside = outside_scores_of(database, trace_ids)
    turns: list[JsonObject] = []
    instructions = None
    for turn in (stored[turn_id] for turn_id in trace_ids if turn_id in stored):
        steps = steps_of[turn["trace_id"]]
        if len(steps) < len(turn["step_list"]):
            steps = turn["step_list"]  # with the pending call that a later turn resumed
        summary = matching(summaries.get(turn["trace_id"]), steps)
        run = summary.run if summary else None
        entries = list(_whole(summary, steps, None if whole else _TOOL_TEXT) if summary else _previews(turn, steps))
        instructions = instructions or (run.instructions if run else None)
        answer = run.output if run else turn["output"]
        if answer and not any(entry["kind"] == "model" and entry["text"] == answer for entry in entries):
            entries.append({"kind": "answer", "text": answer})
        facts = {key: value for key, value in turn.items() if key in ("trace_id", "started_at", "ok", "error")}
        facts["error_text"] = summary.error_of_run if summary else None
        turns.append({**facts, "scores": scores_of(turn["score_list"], outside[turn["trace_id"]]), "entries": entries})
    record = record_of(task, {})
    if len(turns) == 1:
        record["scores"] |= turns[0]["scores"]
    return json_reply({"task": record, "instructions": instructions, "turns": turns})


def _entries(steps: list[StepRow]) -> Iterator[JsonObject]:
    for row_id, step in zip(row_ids(steps), steps, strict=True):
        yield {
            "kind": step["kind"],
            "text": None,
            "arguments": step["arguments"],
            "row_id": row_id,
            "step": shown(step),
        }


def _previews(turn: StoredRow, steps: list[StepRow]) -> Iterator[JsonObject]:
    yield {"kind": "user", "text": turn["input"]}
    yield from _entries(steps)


def _whole(summary: TraceSummary, steps: list[StepRow], longest: int | None) -> Iterator[JsonObject]:
    entries = _entries(steps)
    for step in summary.run.steps if summary.run else ():
        if isinstance(step, UserMessage):
            yield {"kind": "user", "text": step.text or None}
            continue
        entry = next(entries) | {"error_text": _cut(summary.error_of(step), longest)}
        if isinstance(step, Action):
            yield entry | {"text": _cut(step.result, longest), "arguments": _cut(arguments_text(step), longest)}
        else:
            yield entry | {"text": (step.text or "").strip() or None, "http_retries": step.http_retries}


def _cut(text: str | None, longest: int | None) -> str | None:
    return text if text is None or longest is None or len(text) <= longest else text[:longest] + "…"

"""Graded runs and conversations to rows."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

import orjson

from tracegrade_collector.store.engine.database import Database, instant, literals, time_text
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.graded import Graded, Score
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Action, ModelCall

PREVIEW = 200  # characters; the full text stays in the spans
NAMES = ("service", "agent", "version", "environment", "session_id", "user", "tenant")  # '' where unknown
TEXTS = ("input", "output", "error")
FIGURES = (
    *("trace_id", "metadata", "complete", "ok", "duration_ms", "llm_calls", "path", "flags"),
    *("input_tokens", "cached_input_tokens", "output_tokens"),
    *("retries", "identical_retries", "repeated_calls", "loops", "human_interventions"),
)
_NO_TOKENS = (None, None, None)

Row = dict[str, Any]


class Stored(NamedTuple):
    """What an earlier scoring left of a trace."""

    first_arrived: int
    last_arrived: int
    revision: int
    outcome: str
    service: str
    session_id: str
    weight: float
    spans: int


def stored_traces(database: Database, arrived: Collection[Arrived]) -> dict[str, Stored]:
    if not arrived:
        return {}
    rows = database.rows(
        f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at), toUnixTimestamp64Milli(last_arrived_at),
            revision, outcome, service, session_id, weight, spans
        FROM run_rows WHERE {run_rows_of(arrived)} ORDER BY revision SETTINGS use_skip_indexes = 0"""
    )
    return {row[0]: Stored(*row[1:]) for row in rows}


def run_rows_of(arrived: Collection[Arrived]) -> str:
    """The condition that finds these traces in `run_rows` by its key."""
    stamps = {stamp for trace in arrived for stamp in trace.stamps}
    return f"""first_arrived_at BETWEEN {instant(min(stamps))} AND {instant(max(stamps))}
        AND toUnixTimestamp64Milli(first_arrived_at) IN {literals(stamps)}
        AND trace_id IN {literals(trace.trace_id for trace in arrived)}"""


def keyed(row: Row, first_arrived: int, outcome: str, earlier_revision: int = 0) -> bytes:
    """The row as a line to insert. A row with no start of its own starts when it arrived."""
    at = time_text(first_arrived * 10**6)
    revision = max(time.time_ns(), earlier_revision + 1)
    return orjson.dumps({"started_at": at, **row, "first_arrived_at": at, "outcome": outcome, "revision": revision})


def graded_row(graded: Graded, weight: float) -> Row:
    """Without the scores, which `score_list` gives once the scorers have run."""
    record = run_record(graded)
    row = {name: record.pop(name) for name in FIGURES}
    for name in NAMES:
        row[name] = record.pop(name) or ""
    for name in TEXTS:
        row[name] = preview(record.pop(name))
    for name, value in record.pop("cost").items():
        row["cost_" + name] = value
    started_at, actions = record.pop("started_at"), record.pop("actions")
    if graded.runs[0].start_ns >= EARLIEST_REAL_NS:
        row["started_at"] = started_at
    del record["scores"]
    record.pop("trace_ids", None)
    row.update(
        weight=weight,
        spans=sum(run.span_count for run in graded.runs),
        tool_calls=len(actions),
        failed_tool_calls=sum(action["ok"] is False for action in actions),
        details=orjson.dumps(record).decode(),
        step_list=_steps(graded),
    )
    return row


def score_list(scores: dict[str, Score]) -> list[tuple[object, ...]]:
    """In the order of SCORE_FIELDS. A score may also have a `version`, a `status` and a `source`."""
    return [
        (
            name,
            getattr(score, "version", None) or "",
            score.value,
            score.passed,
            score.reason and score.reason[:2000].encode(errors="replace").decode(),
            getattr(score, "status", None) or ("unknown" if score.value is None and score.passed is None else "ok"),
            getattr(score, "source", None) or "scorer",
        )
        for name, score in scores.items()
    ]


def preview(text: str | None) -> str | None:
    return text if text is None or len(text) <= PREVIEW else text[:PREVIEW] + "…"


def _steps(graded: Graded) -> list[tuple[object, ...]]:
    """In the order of STEP_FIELDS."""
    turns = {run.trace_id: turn for turn, run in enumerate(graded.runs)}
    origin = graded.runs[0].start_ns
    rows = []
    for item in graded.steps:
        step = item.step
        what: tuple[object, ...]
        tokens: tuple[int | None, ...]
        if isinstance(step, ModelCall):
            kind, what = "model", ("", step.model or step.response_model or "", step.provider or "", None)
            tokens = (step.usage.input, step.usage.cached, step.usage.output)
        elif isinstance(step, Action):
            asker = step.asked_by
            model = (asker.model or asker.response_model or "", asker.provider or "") if asker else ("", "")
            kind, what, tokens = "tool", (step.tool, *model, _arguments(step.arguments)), _NO_TOKENS
        else:
            continue
        timed = step.start_ns >= EARLIEST_REAL_NS and step.span_id
        times = ((step.start_ns - origin) / 1e6, (step.end_ns - step.start_ns) / 1e6) if timed else (None, None)
        rows.append(
            (
                *(turns[item.trace_id], kind, step.span_id or "", step.agent or "", *what),
                *(step.ok, preview(step.error), *times, *tokens, item.cost, item.waste, item.waste_kind or ""),
                *(item.retry, item.repeated, item.redundant, item.loop),
            )
        )
    return rows


def _arguments(arguments: object) -> str | None:
    try:
        return None if arguments is None else preview(orjson.dumps(arguments).decode())
    except TypeError:  # too deep, or a number too large, for JSON
        return "…"

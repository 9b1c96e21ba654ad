"""Stored rows as run records."""

from collections.abc import Mapping
from typing import Annotated

import orjson
from pydantic import Field

from tracegrade_collector.store.results.columns import ScoreRow, StepRow, StoredRow
from tracegrade_collector.store.results.rows import cost_of, score_of
from tracegrade_scorers.grading.record import action_record, score_record
from tracegrade_scorers.model.record import ActionRecord, RunRecord, ScoreRecord
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import Signal


class StoredRunRecord(RunRecord):
    """What is not known is null. Money is in USD."""

    weight: Annotated[float, Field(description="How many runs this one stands for under sampling")]


def record_of(row: StoredRow, outside: Mapping[str, Score]) -> StoredRunRecord:
    """Input, output, error and arguments are previews."""
    details = orjson.loads(row["details"])
    calls = [step for step in row["step_list"] if step["kind"] == "tool"]
    return {
        "schema_version": details["schema_version"],
        "trace_id": row["trace_id"],
        "service": row["service"] or None,
        "version": row["version"] or None,
        "environment": row["environment"] or None,
        "agent": row["agent"] or None,
        "session_id": row["session_id"] or None,
        "user": row["user"] or None,
        "tenant": row["tenant"] or None,
        "metadata": row["metadata"],
        "weight": row["weight"],
        "complete": row["complete"],
        "ok": row["ok"],
        "error": row["error"],
        "input": row["input"],
        "output": row["output"],
        "started_at": row["started_at"],
        "duration_ms": row["duration_ms"],
        "llm_calls": row["llm_calls"],
        "input_tokens": row["input_tokens"],
        "cached_input_tokens": row["cached_input_tokens"],
        "output_tokens": row["output_tokens"],
        "actions": [_action(step, place in details.get("hosted_actions", ())) for place, step in enumerate(calls)],
        "path": row["path"],
        "retries": row["retries"],
        "identical_retries": row["identical_retries"],
        "repeated_calls": row["repeated_calls"],
        "loops": row["loops"],
        "human_interventions": row["human_interventions"],
        "flags": row["flags"],
        "signals": [Signal(**signal) for signal in row["signal_list"]],
        "unchecked_signals": row["unchecked_signals"],
        "cost": cost_of(row),
        "agents": details["agents"],
        "scores": scores_of(row["score_list"], outside),
    }


def scores_of(stored: list[ScoreRow], outside: Mapping[str, Score]) -> dict[str, ScoreRecord]:
    own = {score["name"]: score_of(score) for score in stored}
    return {name: score_record(score) for name, score in {**own, **outside}.items()}


def _action(step: StepRow, hosted: bool) -> ActionRecord:
    text = step["arguments"]
    arguments = text if text is None or text.endswith("…") else orjson.loads(text)
    return action_record(step["tool"], arguments, step["ok"], step["step_agent"] or None, hosted)

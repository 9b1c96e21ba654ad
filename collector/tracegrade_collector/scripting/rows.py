"""What the Python client gives. Rows are flat, so that pandas takes them as they are."""

from datetime import datetime
from typing import Any, Literal, TypedDict, cast

from tracegrade_scorers.model.run import ActionStatus, status_of
from tracegrade_scorers.model.signal import SignalChoice

Json = dict[str, Any]


class Filters(TypedDict, total=False):
    """Those of `GET /api/runs`. A time is an age such as `7d`, an ISO 8601 time or a datetime."""

    since: str | datetime | None
    until: str | datetime | None
    service: str | None
    agent: str | None
    version: str | None
    environment: str | None
    tenant: str | None
    user: str | None
    session: str | None
    ok: bool | None
    tool: str | list[str] | None
    flag: str | list[str] | None
    signal: SignalChoice | list[SignalChoice] | None
    failed_score: str | None
    q: str | None


class RunRow(TypedDict):
    """What is not known is None, and money is in USD. Texts are cut after 200 characters."""

    trace_id: str
    started_at: datetime
    service: str | None
    agent: str | None
    version: str | None
    environment: str | None
    session_id: str | None
    user: str | None
    tenant: str | None
    weight: float
    ok: bool | None
    error: str | None
    input: str | None
    output: str | None
    duration_ms: float | None
    llm_calls: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    retries: int
    loops: int
    cost: float | None
    waste: float | None
    path: list[str]
    flags: list[str]
    signals: list[str]
    failed_scores: list[str]


class MessageRow(TypedDict):
    trace_id: str
    role: Literal["system", "user", "assistant", "tool"]
    text: str | None  # of a tool, its result
    tool: str | None
    arguments: str | None  # as JSON
    status: ActionStatus | None
    error: str | None


class RunDetail(TypedDict):
    record: Json  # the run record, with whole texts
    messages: list[MessageRow]  # of its whole conversation


def run_row(record: Json, waste_in_task: float | None) -> RunRow:
    return cast(
        RunRow,
        {name: record.get(name) for name in RunRow.__annotations__}
        | {
            "started_at": datetime.fromisoformat(record["started_at"]),
            "cost": record["cost"]["total"],
            "waste": waste_in_task,
            "signals": list(dict.fromkeys(signal["name"] for signal in record["signals"])),
            "failed_scores": [name for name, score in record["scores"].items() if score["passed"] is False],
        },
    )


def message_rows(conversation: Json) -> list[MessageRow]:
    """A model call that only asked for tools has no row of its own."""
    rows = []
    if conversation["instructions"]:
        rows.append(
            _message(conversation["task"]["trace_id"], {"kind": "system", "text": conversation["instructions"]})
        )
    for turn in conversation["turns"]:
        messages = (_message(turn["trace_id"], entry) for entry in turn["entries"])
        rows += (each for each in messages if each["role"] != "assistant" or each["text"] or each["error"])
    return rows


def _message(trace_id: str, entry: Json) -> MessageRow:
    step = entry.get("step") or {}
    return {
        "trace_id": trace_id,
        "role": "assistant" if entry["kind"] in ("model", "answer") else entry["kind"],
        "text": entry["text"],
        "tool": step.get("tool") or None,
        "arguments": entry.get("arguments"),
        "status": status_of(step["ok"]) if step else None,
        "error": step.get("error"),
    }

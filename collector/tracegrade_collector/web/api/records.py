"""The run record as the API describes it. Replies are written from plain values; a test holds them to these shapes."""

import json
from datetime import datetime
from typing import Any, Literal

import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from tracegrade_collector.store.queries.runs import COUNTED
from tracegrade_scorers.model.graded import Cost


class ActionRecord(BaseModel):
    tool: str
    arguments: Any = Field(description="As parsed; in a list, long ones are JSON text that ends in `…`")
    ok: bool
    agent: str | None


class AgentShare(BaseModel):
    """An agent's own part of a run, without its sub-agents."""

    agent: str | None
    llm_calls: int
    actions: int
    retries: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    waste: float | None


class ScoreRecord(BaseModel):
    value: float | None
    passed: bool | None = Field(description="Null if there is no verdict")
    reason: str | None = Field(description="It starts with `error:` if the scorer raised or overran")
    status: Literal["pending"] | None = Field(None, description="There only until the scorer or judge has answered")


class RunRecord(BaseModel):
    """What is not known is null. Money is in USD."""

    schema_version: int
    trace_id: str
    service: str | None
    agent: str | None
    version: str | None
    environment: str | None
    session_id: str | None
    user: str | None
    tenant: str | None
    metadata: dict[str, str]
    weight: float = Field(description="How many runs this one stands for under sampling")
    complete: bool = Field(description="False if a span's parent is missing")
    ok: bool | None = Field(description="About the root span; null if it never arrived")
    error: str | None
    input: str | None
    output: str | None
    started_at: datetime
    duration_ms: float | None
    llm_calls: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    actions: list[ActionRecord]
    path: list[str]
    retries: int
    identical_retries: int
    repeated_calls: int
    loops: int
    human_interventions: int
    flags: list[Literal["loop", "stuck", "over_3x", "all_waste"]]
    cost: Cost
    agents: list[AgentShare]
    scores: dict[str, ScoreRecord]


class RunPage(BaseModel):
    runs: list[RunRecord]
    total: int | None = Field(description=f"Of all matches; null where there are more than about {COUNTED:,}")
    next_offset: int | None


class Fault(BaseModel):
    detail: str


FAULTS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Bad input, or nothing by that id",
        "content": {"application/json": {"schema": Fault.model_json_schema()}},
    }
}


def json_bytes(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # a span's arguments may be too deep or too large for it, or hold half a surrogate pair
        return json.dumps(value).encode()


def json_reply(value: object) -> Response:
    return Response(json_bytes(value), media_type="application/json")

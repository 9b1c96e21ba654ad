"""What the routes about runs have in common. Replies are written from plain values; a test holds them to the schema."""

import json
from dataclasses import asdict
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from tracegrade_collector.store.queries.runs import COUNTED, InTask
from tracegrade_collector.store.results.records import StoredRunRecord

JsonObject = dict[str, Any]


class RunPage(BaseModel):
    runs: list[StoredRunRecord]
    total: int | None = Field(description=f"Of all matches; null where there are more than about {COUNTED:,}")
    in_task: dict[str, InTask] = Field(description="By trace id, each run as graded within its conversation")
    reviewed: dict[str, bool] = Field(description="By trace id, whether a reviewed run's task passed")
    next_offset: int | None
    search_note: str | None = Field(description="What `q` could not be looked for in; null if nothing was left out")


class Fault(BaseModel):
    detail: str
    parameters: list[dict[str, str]] = Field([], description="The `name`, `value` and `problem` of each wrong one")


FAULTS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Bad input, or nothing by that id",
        "content": {"application/json": {"schema": Fault.model_json_schema()}},
    }
}


def json_bytes(value: object) -> bytes:
    try:
        return orjson.dumps(value, default=asdict)
    except TypeError:  # a span's arguments may be too deep or too large for it, or hold half a surrogate pair
        return json.dumps(value, default=asdict).encode()


def json_reply(value: object) -> Response:
    return Response(json_bytes(value), media_type="application/json")

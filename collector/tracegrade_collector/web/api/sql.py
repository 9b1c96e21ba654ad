"""ClickHouse's HTTP interface, read-only: enough for curl, clickhouse-connect and Grafana's plugin."""

import asyncio
import re
from functools import cache

import anyio
from fastapi import APIRouter, Request, Response

from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.queries.outside_sql import RefusedQuery
from tracegrade_collector.web.app_state import AppState, InjectedState

router = APIRouter(tags=["sql"])

_QUERY_BYTES = 256 * 1024
_AT_ONCE, _WAITING = 2, 100
_HELLO = re.compile(r"\s*SELECT displayName\(\), version\(\), revision\(\), timezone\(\)\s*", re.IGNORECASE)
_READONLY = 164
_MEDIA_TYPES = {
    "JSON": "application/json",
    "JSONCompact": "application/json",
    "JSONEachRow": "application/x-ndjson",
    **dict.fromkeys(("Native", "Parquet", "Arrow", "ArrowStream", "RowBinary"), "application/octet-stream"),
}


@router.get("/sql/ping", include_in_schema=False)
@router.get("/ping", include_in_schema=False)
async def ping() -> Response:
    return Response("Ok.\n", media_type="text/plain")


@router.api_route("/sql/", methods=["GET", "POST"], include_in_schema=False)
@router.get("/sql", include_in_schema=False)
@router.post("/sql")
async def sql(state: InjectedState, request: Request) -> Response:
    """One read over the collector's tables. The query is the body, and its FORMAT is honoured."""
    parameters = dict(request.query_params)
    body = bytearray(parameters.get("query", "").encode(errors="replace") + b"\n")
    async for piece in request.stream():
        body += piece
        if len(body) > _QUERY_BYTES:
            return _error(f"the query is longer than {_QUERY_BYTES:,} bytes", 413)
    try:
        query = body.decode().replace("\ufeff", "", 1).strip()
    except UnicodeDecodeError:
        return _error("the query is not UTF-8", 400)
    if not query:
        return await ping() if request.method == "GET" else _error("the query is empty", 400)
    fmt = request.headers.get("x-clickhouse-format") or parameters.get("default_format", "TabSeparated")
    turns = _turns(asyncio.get_running_loop())
    if turns.statistics().tasks_waiting >= _WAITING:
        state.metrics.refused.labels("overloaded").inc()
        return _error("too many queries are waiting", 503)
    return await anyio.to_thread.run_sync(_answer, state, query, fmt, parameters, limiter=turns)


@cache
def _turns(_: asyncio.AbstractEventLoop) -> anyio.CapacityLimiter:
    return anyio.CapacityLimiter(_AT_ONCE)


def _answer(state: AppState, query: str, fmt: str, parameters: dict[str, str]) -> Response:
    values = {name.removeprefix("param_"): value for name, value in parameters.items() if name.startswith("param_")}
    assert state.outside_sql, "the guard refuses narrowed tokens"
    try:
        if fmt == "Native" and "client_protocol_version" in parameters and _HELLO.fullmatch(query):
            output = _hello(*state.database.rows("SELECT version(), timezone()")[0])
        else:
            output, fmt = state.outside_sql.run(query, fmt, values)
    except (RefusedQuery, StoreError) as error:
        state.metrics.refused.labels("query").inc()
        if isinstance(error, StoreError):
            return _error(str(error), 400 if error.code else 503, error.code)
        return _error(f"Code: {_READONLY}. {error}. (READONLY)", 403, _READONLY)
    headers = {"X-ClickHouse-Format": fmt, "X-Content-Type-Options": "nosniff"}
    return Response(output, media_type=_MEDIA_TYPES.get(fmt, "text/plain"), headers=headers)


def _hello(version: str, timezone: str) -> bytes:
    """The Go client reads this reply at its own protocol revision, and all later ones at the revision named here.

    Revision 0 is the plain layout that the engine writes.
    """

    def text(value: str) -> bytes:
        return bytes([len(value)]) + value.encode()

    columns = (
        ("displayName()", "String", text("tracegrade")),
        ("version()", "String", text(version)),
        ("revision()", "UInt32", bytes(4)),
        ("timezone()", "String", text(timezone)),
    )
    block_info, shape = b"\x01\x00\x02\xff\xff\xff\xff\x00", bytes([len(columns), 1])
    return block_info + shape + b"".join(text(name) + text(kind) + b"\0" + value for name, kind, value in columns)


def _error(message: str, status: int, code: int | None = None) -> Response:
    headers = {"X-Content-Type-Options": "nosniff"} | ({"X-ClickHouse-Exception-Code": str(code)} if code else {})
    return Response(message.encode(errors="replace") + b"\n", status, headers, media_type="text/plain")

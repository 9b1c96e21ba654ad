"""A trace as it was sent, scored or not."""

import base64
from typing import Any

from fastapi import APIRouter, HTTPException
from google.protobuf.json_format import MessageToDict

from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

router = APIRouter(tags=["traces"])

_IDS = ("traceId", "spanId", "parentSpanId")


@router.get("/api/traces/{trace_id}")
def trace(state: InjectedState, trace_id: TraceId) -> dict[str, Any]:
    """Its spans and log records as OTLP/JSON, with every attribute value as text."""
    arrived = look_up(state.database, [trace_id.lower()])
    if arrived and arrived[0].size > state.config.collector.limits.trace_bytes:
        raise HTTPException(413, "the trace is too large to be read at once; query otel_traces")
    found = fetch_traces(state.database, arrived).get(trace_id.lower())
    if found is None:
        raise HTTPException(404, "the trace is not known")
    found.spans.sort(key=lambda span: (span.start_ns, span.span_id))
    document: dict[str, Any] = {"resourceSpans": [], "resourceLogs": []}
    for request in (request_from_spans(found.spans), request_from_logs(found.logs)):
        document |= MessageToDict(request, use_integers_for_enums=True)
    _ids_to_hex(document)
    return document


def _ids_to_hex(node: dict[str, Any]) -> None:
    for key, value in node.items():
        if key in _IDS:
            node[key] = base64.b64decode(value).hex()
        elif isinstance(value, list) and key != "attributes":
            for child in value:
                _ids_to_hex(child)

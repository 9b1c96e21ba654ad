"""A trace as it was sent, scored or not."""

from typing import Any

from fastapi import APIRouter, HTTPException

from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_scorers.reading.otlp.json_writing import logs_document, spans_document

router = APIRouter(tags=["traces"])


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
    return spans_document(found.spans) | logs_document(found.logs)

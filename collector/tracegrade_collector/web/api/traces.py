"""A trace as it was sent, scored or not."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response

from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.web.api.records import json_reply
from tracegrade_collector.web.app_state import InjectedState, TraceId
from tracegrade_collector.web.trace_reader import InjectedReader
from tracegrade_scorers.reading.otlp.json_writing import logs_document, spans_document

router = APIRouter(tags=["traces"])


@router.get("/api/traces/{trace_id}", response_model=dict[str, Any])
def trace(state: InjectedState, reader: InjectedReader, trace_id: TraceId) -> Response:
    """Its spans and log records as OTLP/JSON, with every attribute value as text."""
    arrived = look_up(state.database, [trace_id.lower()])
    if not reader.can_read(arrived):
        raise HTTPException(413, "the trace is too large to be read at once; query otel_traces")
    with reader.whole(arrived) as traces:
        if (found := traces.get(trace_id.lower())) is None:
            raise HTTPException(404, "the trace is not known")
        found.spans.sort(key=lambda span: (span.start_ns, span.span_id))
        return json_reply(spans_document(found.spans) | logs_document(found.logs))

"""Spans and log records as OTLP/JSON, with every attribute value as text."""

from collections.abc import Iterable
from typing import Any

from tracegrade_scorers.model.span import KINDS, STATUSES, Attributes, LogRecord, Span
from tracegrade_scorers.reading.otlp.protobuf import REMOTE_PARENT_FLAGS

_Document = dict[str, Any]


def spans_document(spans: Iterable[Span]) -> _Document:
    groups: dict[tuple[Any, ...], list[_Document]] = {}
    for span in spans:
        groups.setdefault((tuple(span.resource.items()), span.scope, span.scope_version), []).append(_span(span))
    return {
        "resourceSpans": [
            {
                "resource": _filled(attributes=_pairs(dict(resource))),
                "scopeSpans": [{"scope": _filled(name=scope, version=version), "spans": members}],
            }
            for (resource, scope, version), members in groups.items()
        ]
    }


def logs_document(logs: Iterable[LogRecord]) -> _Document:
    return {
        "resourceLogs": [
            {
                "resource": _filled(attributes=_pairs(record.resource)),
                "scopeLogs": [{"scope": _filled(name=record.scope), "logRecords": [_log_record(record)]}],
            }
            for record in logs
        ]
    }


def _span(span: Span) -> _Document:
    return _filled(
        traceId=span.trace_id,
        spanId=span.span_id,
        parentSpanId=span.parent_id,
        traceState=span.trace_state,
        flags=REMOTE_PARENT_FLAGS if span.remote_parent else 0,
        name=span.name,
        kind=KINDS.index(span.kind),
        startTimeUnixNano=_time(span.start_ns),
        endTimeUnixNano=_time(span.end_ns),
        attributes=_pairs(span.attributes),
        events=[
            _filled(name=event.name, timeUnixNano=_time(event.time_ns), attributes=_pairs(event.attributes))
            for event in span.events
        ],
        links=[
            _filled(traceId=to.trace_id, spanId=to.span_id, traceState=to.trace_state, attributes=_pairs(to.attributes))
            for to in span.links
        ],
    ) | {"status": _filled(code=STATUSES.index(span.status), message=span.status_message)}


def _log_record(record: LogRecord) -> _Document:
    return _filled(
        traceId=record.trace_id,
        spanId=record.span_id,
        timeUnixNano=_time(record.time_ns),
        eventName=record.event_name,
        body={"stringValue": record.body},
        attributes=_pairs(record.attributes),
    )


def _time(nanoseconds: int) -> str:
    return str(nanoseconds or "")


def _filled(**fields: object) -> _Document:
    """OTLP/JSON leaves out what has its default value."""
    return {name: value for name, value in fields.items() if value}


def _pairs(attributes: Attributes) -> list[_Document]:
    return [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]

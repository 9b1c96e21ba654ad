"""Jaeger's JSON export."""

from collections.abc import Iterator
from typing import Any

from tracegrade._shared.values import first
from tracegrade_scorers.model.span import Event, Span, attribute_text
from tracegrade_scorers.reading.files.span_dumps import hex_id, kind_named, status_named


def trace_spans(trace: dict[str, Any]) -> Iterator[Span]:
    resources = {key: _resource(process) for key, process in (trace.get("processes") or {}).items()}
    for span in trace["spans"]:
        tags = _tags(span.get("tags"))
        parents = [
            reference["spanID"]
            for reference in span.get("references") or ()
            if reference.get("traceID", span["traceID"]) == span["traceID"]
        ]
        start = int(span["startTime"]) * 1000
        failed = tags.pop("error", "").lower() == "true"
        yield Span(
            trace_id=hex_id(span["traceID"], 32),
            span_id=hex_id(span["spanID"], 16),
            parent_id=hex_id(parents[0] if parents else span.get("parentSpanID"), 16),
            name=attribute_text(span.get("operationName")),
            start_ns=start,
            end_ns=start + max(0, int(span.get("duration") or 0)) * 1000,
            kind=kind_named(tags.pop("span.kind", "internal")),
            status=status_named(tags.pop("otel.status_code", "error" if failed else "")),
            status_message=tags.pop("otel.status_description", ""),
            scope=first(tags, "otel.scope.name", "otel.library.name") or "",
            scope_version=first(tags, "otel.scope.version", "otel.library.version") or "",
            attributes=tags,
            resource=resources.get(span.get("processID")) or _resource(span.get("process") or {}),
            events=tuple(map(_event, span.get("logs") or ())),
        )


def _tags(tags: Any) -> dict[str, str]:
    return {attribute_text(tag["key"]): attribute_text(tag.get("value")) for tag in tags or ()}


def _resource(process: dict[str, Any]) -> dict[str, str]:
    return {"service.name": attribute_text(process.get("serviceName")), **_tags(process.get("tags"))}


def _event(log: dict[str, Any]) -> Event:
    fields = _tags(log.get("fields"))
    return Event(fields.pop("event", ""), int(log.get("timestamp") or 0) * 1000, fields)

"""The SDK's spans as OTLP protobuf.

OpenTelemetry's own exporters each require one version of its SDK, so installing one would upgrade the SDK past what
several agent frameworks allow. A test holds this module to the same bytes as theirs.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from tracegrade._shared.otel_internals import attributes_of, events_of

_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True, slots=True)
class LogEvent:
    """An event about a trace that has already ended."""

    name: str
    time_ns: int
    trace_id: int
    attributes: Mapping[str, Any]
    resource: Resource
    scope: str


def encode_spans(spans: Iterable[ReadableSpan]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    groups: list[tuple[Resource, Any, dict[object, Any]]] = []
    for span in spans:
        # Hashing a resource serializes it, and a batch seldom has more than one.
        group = next((each for each in groups if each[0] is span.resource or each[0] == span.resource), None)
        if group is None:
            groups.append(group := (span.resource, _add_resource(request.resource_spans, span.resource), {}))
        _, resource_spans, scopes = group
        scope = span.instrumentation_scope
        if scope not in scopes:
            scopes[scope] = resource_spans.scope_spans.add(scope={}, schema_url=scope and scope.schema_url)
            if scope:
                scopes[scope].scope.name, scopes[scope].scope.version = scope.name, scope.version or ""
                _add_attributes(scopes[scope].scope.attributes, scope.attributes)
        _add_span(scopes[scope].spans, span)
    return request


def encode_events(events: Iterable[LogEvent]) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    for event in events:
        scope_logs = _add_resource(request.resource_logs, event.resource).scope_logs.add(scope={"name": event.scope})
        record = scope_logs.log_records.add(
            event_name=event.name,
            time_unix_nano=event.time_ns,
            observed_time_unix_nano=event.time_ns,
            trace_id=event.trace_id.to_bytes(16),
        )
        _add_attributes(record.attributes, event.attributes)
    return request


def _add_resource(groups: Any, resource: Resource) -> Any:
    group = groups.add(resource={}, schema_url=resource.schema_url)
    _add_attributes(group.resource.attributes, resource.attributes)
    return group


def _add_span(spans: Any, span: ReadableSpan) -> None:
    context, parent = span.context, span.parent
    if context is None:
        return
    encoded = spans.add(
        trace_id=context.trace_id.to_bytes(16),
        span_id=context.span_id.to_bytes(8),
        trace_state=context.trace_state.to_header() if context.trace_state else None,
        parent_span_id=parent.span_id.to_bytes(8) if parent else None,
        flags=_flags(parent),
        name=_text(span.name),
        kind=span.kind.value + 1,  # OTLP keeps 0 for a kind that is not given
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        status={"code": span.status.status_code.value, "message": _text(span.status.description or "")},
        dropped_attributes_count=span.dropped_attributes,
        dropped_events_count=span.dropped_events,
        dropped_links_count=span.dropped_links,
    )
    _add_attributes(encoded.attributes, attributes_of(span))
    for event in events_of(span):
        added = encoded.events.add(
            name=_text(event.name), time_unix_nano=event.timestamp, dropped_attributes_count=event.dropped_attributes
        )
        _add_attributes(added.attributes, event.attributes)
    for link in span.links:
        added = encoded.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            flags=_flags(link.context),
            dropped_attributes_count=link.dropped_attributes,
        )
        _add_attributes(added.attributes, link.attributes)


def _flags(context: SpanContext | None) -> int:
    is_remote = SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK if context and context.is_remote else 0
    return SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | is_remote


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        _set_value(pairs.add(key=_text(str(key))).value, value)


def _set_value(target: AnyValue, value: object) -> None:
    if isinstance(value, str):
        target.string_value = _text(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and int(value) in _INT64:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _add_attributes(target.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()
        for item in value:
            _set_value(target.array_value.values.add(), item)
    elif value is None:
        target.SetInParent()
    else:
        target.string_value = _text(str(value))


def _text(text: str) -> str:
    """Protobuf refuses half of a surrogate pair, which would cost the whole batch."""
    return text if text.isascii() else text.encode(errors="replace").decode()

"""OTLP protobuf messages to spans and log records, and back."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from tracegrade_scorers.model.span import KINDS, STATUSES, Attributes, Event, Link, LogRecord, Span, attribute_text

REMOTE_PARENT_FLAGS = 0x300  # "is known" and "is remote"
LATEST_NS = 2**63 - 1


def spans_from_request(request: ExportTraceServiceRequest) -> Iterator[Span]:
    for resource_spans in request.resource_spans:
        resource = attributes_from(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            scope, scope_version = scope_spans.scope.name, scope_spans.scope.version
            for span in scope_spans.spans:
                start = min(span.start_time_unix_nano, LATEST_NS)
                status = span.status
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.name,
                    start,
                    max(start, min(span.end_time_unix_nano, LATEST_NS)),
                    attributes_from(span.attributes),
                    resource,
                    _named(KINDS, span.kind),
                    _named(STATUSES, status.code),
                    status.message,
                    scope,
                    scope_version,
                    span.flags & REMOTE_PARENT_FLAGS == REMOTE_PARENT_FLAGS,
                    tuple(
                        Event(event.name, min(event.time_unix_nano, LATEST_NS), attributes_from(event.attributes))
                        for event in span.events
                    ),
                    tuple(
                        Link(
                            link.trace_id.hex(), link.span_id.hex(), link.trace_state, attributes_from(link.attributes)
                        )
                        for link in span.links
                    ),
                    span.trace_state,
                )


def logs_from_request(request: ExportLogsServiceRequest) -> Iterator[LogRecord]:
    for resource_logs in request.resource_logs:
        resource = attributes_from(resource_logs.resource.attributes)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                attributes = attributes_from(record.attributes)
                yield LogRecord(
                    record.trace_id.hex(),
                    record.span_id.hex(),
                    min(record.time_unix_nano or record.observed_time_unix_nano, LATEST_NS),
                    record.event_name or attributes.get("event.name", ""),
                    attribute_text(_value(record.body)),
                    attributes,
                    resource,
                    scope_logs.scope.name,
                )


def request_from_spans(spans: Iterable[Span]) -> ExportTraceServiceRequest:
    """A request that reads back as the same spans."""
    request = ExportTraceServiceRequest()
    groups: dict[object, Any] = {}
    for span in spans:
        key = (tuple(span.resource.items()), span.scope, span.scope_version)
        if key not in groups:
            resource_spans = request.resource_spans.add(resource={"attributes": _key_values(span.resource)})
            groups[key] = resource_spans.scope_spans.add(scope={"name": span.scope, "version": span.scope_version})
        groups[key].spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id),
            trace_state=span.trace_state,
            flags=REMOTE_PARENT_FLAGS if span.remote_parent else 0,
            name=span.name,
            kind=KINDS.index(span.kind),
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
            attributes=_key_values(span.attributes),
            status={"code": STATUSES.index(span.status), "message": span.status_message},
            events=[
                {"name": event.name, "time_unix_nano": event.time_ns, "attributes": _key_values(event.attributes)}
                for event in span.events
            ],
            links=[
                {
                    "trace_id": bytes.fromhex(link.trace_id),
                    "span_id": bytes.fromhex(link.span_id),
                    "trace_state": link.trace_state,
                    "attributes": _key_values(link.attributes),
                }
                for link in span.links
            ],
        )
    return request


def request_from_logs(logs: Iterable[LogRecord]) -> ExportLogsServiceRequest:
    """A request that reads back as the same log records."""
    request = ExportLogsServiceRequest()
    for record in logs:
        resource_logs = request.resource_logs.add(resource={"attributes": _key_values(record.resource)})
        resource_logs.scope_logs.add(scope={"name": record.scope}).log_records.add(
            trace_id=bytes.fromhex(record.trace_id),
            span_id=bytes.fromhex(record.span_id),
            time_unix_nano=record.time_ns,
            event_name=record.event_name,
            body={"string_value": record.body},
            attributes=_key_values(record.attributes),
        )
    return request


def _named(names: tuple[str, ...], number: int) -> str:
    return names[number] if 0 <= number < len(names) else names[0]


def attributes_from(pairs: Iterable[KeyValue]) -> dict[str, str]:
    """Of two equal keys the first wins, as it does in SQL."""
    attributes: dict[str, str] = {}
    for pair in pairs:
        value = pair.value
        attributes.setdefault(pair.key, value.string_value or attribute_text(_value(value)))
    return attributes


def _value(value: AnyValue) -> object:
    which = value.WhichOneof("value")
    if which == "array_value":
        return [_value(item) for item in value.array_value.values]
    if which == "kvlist_value":
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, which) if which else None


def _key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=AnyValue(string_value=text)) for key, text in attributes.items()]

"""One JSON object per span: the Python console exporter's output, and the flat dumps that other tools write."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegrade._shared.values import first
from tracegrade_scorers.model.span import KINDS, STATUSES, Event, Link, LogRecord, Span, attribute_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TRACE_KEYS = ("trace_id", "traceId", "context.trace_id")
_SPAN_KEYS = ("span_id", "spanId", "context.span_id")
_PARENT_KEYS = ("parent_span_id", "parent_id", "parentSpanId", "parentId")
_START_KEYS = ("start_time", "startTime", "start_time_unix_nano", "startTimeUnixNano", "start_time_ns")
_END_KEYS = ("end_time", "endTime", "end_time_unix_nano", "endTimeUnixNano", "end_time_ns")


def is_span(document: dict[str, Any]) -> bool:
    return "name" in document and first(_context(document), *_SPAN_KEYS) is not None


def is_log(document: dict[str, Any]) -> bool:
    return "body" in document and "severity_number" in document


def span_of(document: dict[str, Any]) -> Span:
    context = _context(document)
    parent = document.get("parent") or {}
    status = document.get("status") or {"code": first(document, "status_code", "statusCode")}
    status = status if isinstance(status, dict) else {"code": status}
    scope = first(document, "scope", "instrumentation_scope") or {}
    start = time_ns(first(document, *_START_KEYS))
    return Span(
        trace_id=hex_id(first(context, *_TRACE_KEYS), 32),
        span_id=hex_id(first(context, *_SPAN_KEYS), 16),
        parent_id=hex_id(first(document, *_PARENT_KEYS) or first(parent, *_SPAN_KEYS), 16),
        name=attribute_text(document["name"]),
        start_ns=start,
        end_ns=max(start, time_ns(first(document, *_END_KEYS))),
        attributes=_attributes(document.get("attributes")),
        resource=_resource(document),
        kind=kind_named(document.get("kind")),
        status=status_named(first(status, "status_code", "code")),
        status_message=attribute_text(first(status, "description", "message") or document.get("status_message")),
        scope=attribute_text(scope.get("name")),
        scope_version=attribute_text(scope.get("version")),
        remote_parent=parent.get("is_remote") is True,
        events=tuple(map(_event, first(document, "events", "span_events") or ())),
        links=tuple(map(_link, document.get("links") or ())),
    )


def log_of(document: dict[str, Any]) -> LogRecord:
    attributes = _attributes(document.get("attributes"))
    return LogRecord(
        trace_id=hex_id(document.get("trace_id"), 32),
        span_id=hex_id(document.get("span_id"), 16),
        time_ns=time_ns(first(document, "timestamp", "observed_timestamp")),
        event_name=attribute_text(document.get("event_name")) or attributes.get("event.name", ""),
        body=attribute_text(document["body"]),
        attributes=attributes,
        resource=_resource(document),
    )


def hex_id(value: object, digits: int) -> str:
    """From an integer, or hex with or without `0x`, dashes and leading zeros. Zero means that there is none."""
    text = f"{value:x}" if isinstance(value, int) else attribute_text(value).lower().removeprefix("0x").replace("-", "")
    if not re.fullmatch(f"[0-9a-f]{{0,{digits}}}", text):
        raise ValueError(f"{repr(value)[:60]} is not an id of {digits} hex digits")
    return text.zfill(digits) if text.strip("0") else ""


def time_ns(value: Any) -> int:
    """From ISO 8601 (UTC unless it says otherwise), or from Unix time in the unit that its size implies."""
    if not value:
        return 0
    if not isinstance(value, str | int | float):
        raise ValueError(f"{repr(value)[:60]} is not a time")
    if isinstance(value, str) and not re.fullmatch(r"[\d.]+", value):
        try:
            moment = datetime.fromisoformat(value.strip())
        except ValueError:
            raise ValueError(f"{value[:60]!r} is not a time in ISO 8601, such as 2026-12-01T09:30:00Z") from None
        return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000)
    number = (int(value) if value.isdigit() else float(value)) if isinstance(value, str) else value
    scale = next((10**power for power in (9, 6, 3) if 10**17 <= number * 10**power < 10**19), 1)
    return min(max(0, int(number * scale)), 2**63 - 1)


def kind_named(value: object) -> str:
    return _named(KINDS, value)


def status_named(value: object) -> str:
    return _named(STATUSES, value)


def _named(names: tuple[str, ...], value: object) -> str:
    if isinstance(value, int):
        return names[value] if 0 <= value < len(names) else names[0]
    return next((name for name in names if str(value).lower().endswith(name.lower())), names[0])


def _context(document: dict[str, Any]) -> dict[str, Any]:
    context = document.get("context")
    return context if isinstance(context, dict) else document


def _attributes(values: Any) -> dict[str, str]:
    return {key: attribute_text(value) for key, value in (values or {}).items()}


def _resource(document: dict[str, Any]) -> dict[str, str]:
    resource = document.get("resource") or {}
    return _attributes(resource.get("attributes", resource))


def _event(event: dict[str, Any]) -> Event:
    name = attribute_text(first(event, "name", "event_name"))
    return Event(
        name, time_ns(first(event, "timestamp", "time", "time_unix_nano")), _attributes(event.get("attributes"))
    )


def _link(link: dict[str, Any]) -> Link:
    context = _context(link)
    ids = hex_id(first(context, *_TRACE_KEYS), 32), hex_id(first(context, *_SPAN_KEYS), 16)
    return Link(*ids, "", _attributes(link.get("attributes")))

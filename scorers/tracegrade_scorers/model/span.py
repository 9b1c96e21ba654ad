"""The one form that spans and log records take, whatever their source."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import orjson

# Values are text, exactly as ClickHouse stores them, so that a stored span reads like a fresh one.
Attributes = Mapping[str, str]

KINDS = ("Unspecified", "Internal", "Server", "Client", "Producer", "Consumer")
STATUSES = ("Unset", "Ok", "Error")


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int
    attributes: Attributes


@dataclass(slots=True)
class Link:
    trace_id: str
    span_id: str
    trace_state: str
    attributes: Attributes


@dataclass(slots=True)
class Span:
    """Ids are lower-case hex; a root's `parent_id` is empty."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    resource: Attributes
    kind: str = "Unspecified"
    status: str = "Unset"
    status_message: str = ""
    scope: str = ""
    scope_version: str = ""
    remote_parent: bool = False
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    trace_state: str = ""


@dataclass(slots=True)
class LogRecord:
    """`event_name` is the record's own field or, failing that, its `event.name` attribute."""

    trace_id: str
    span_id: str
    time_ns: int
    event_name: str
    body: str
    attributes: Attributes
    resource: Attributes
    scope: str = ""


@dataclass(slots=True)
class Trace:
    """All that is known under one trace id, in any order and with any repeats."""

    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)


def attribute_text(value: object) -> str:
    """A value as text: `true`, `42`, bytes as base64, arrays and maps as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _double_text(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_member_text(str(key))}:{_member_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_member_text, value)) + "]"
    return str(value)


def _member_text(value: object) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "null"
    if isinstance(value, str | bytes):
        return orjson.dumps(attribute_text(value).encode(errors="replace").decode()).decode()
    return attribute_text(value)


def _double_text(value: float) -> str:
    """As ClickHouse prints a Float64 (`1`, `0.00001`, `1e21`, `-1e-7`): it decodes spans itself under load."""
    text = repr(value)
    digits, _, exponent = text.partition("e")
    if not exponent:
        return text.removesuffix(".0")
    if -7 < int(exponent) < 21:
        return format(Decimal(text), "f")
    return f"{digits}e{int(exponent)}"

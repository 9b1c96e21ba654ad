"""OTLP/JSON to protobuf requests.

Protobuf's own JSON parser silently misreads hex ids as base64, and is several times slower. This one also takes
what other writers produce: base64 ids, enums by name, snake_case keys and the older names that Tempo uses.
"""

import base64
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

MAX_DEPTH = 96  # of messages; protobuf's parsers refuse more than 100
_ID_BYTES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}
_IMPOSSIBLE_ID = b"\0"
_OLDER_NAMES = {
    "resource_spans": "batches",
    "scope_spans": "instrumentationLibrarySpans",
    "scope_logs": "instrumentationLibraryLogs",
    "scope": "instrumentationLibrary",
}
_Filler = Callable[[Any, Any, int], None]


class _Fault(ValueError):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.place: list[str] = []

    def __str__(self) -> str:
        place = "".join(reversed(self.place)).lstrip(".")
        return f"{place[:200]}: {self.cause}" if place else self.cause


def trace_request_from_json(document: object) -> ExportTraceServiceRequest:
    """Raises ValueError with the place. An id that cannot be read becomes one of an impossible length."""
    request = ExportTraceServiceRequest()
    _fill(request, document, 0)
    return request


def logs_request_from_json(document: object) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    _fill(request, document, 0)
    return request


def _fill(message: Any, document: object, depth: int) -> None:
    if not isinstance(document, dict):
        raise _Fault("expected an object")
    if depth > MAX_DEPTH:
        raise _Fault(f"nested more than {MAX_DEPTH} messages deep")
    fillers = _fillers(message.DESCRIPTOR)
    for key, value in document.items():
        if value is None or (filler := fillers.get(key)) is None:
            continue
        try:
            filler(message, value, depth + 1)
        except _Fault as fault:
            fault.place.append(f".{key}")
            raise
        except (TypeError, ValueError, OverflowError, KeyError) as error:
            cause = _Fault(f"{repr(value)[:60]} is not a valid value here")
            cause.place.append(f".{key}")
            raise cause from error


@cache
def _fillers(descriptor: Any) -> dict[str, _Filler]:
    fillers = {}
    for field in descriptor.fields:
        names = (field.json_name, field.name, _OLDER_NAMES.get(field.name, field.name))
        fillers.update(dict.fromkeys(names, _filler(field)))
    return fillers


def _filler(field: Any) -> _Filler:
    name = field.name
    repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
    holds_pairs = field.message_type is KeyValue.DESCRIPTOR

    def fill_child(message: Any, value: Any, depth: int) -> None:
        child = getattr(message, name)
        child.SetInParent()
        _fill(child, value, depth)

    def fill_children(message: Any, values: Any, depth: int) -> None:
        if not isinstance(values, list):
            raise _Fault("expected a list")
        add = getattr(message, name).add
        for index, value in enumerate(values):
            child = add()
            if holds_pairs and depth < MAX_DEPTH and _fill_text_pair(child, value):
                continue
            try:
                _fill(child, value, depth)
            except _Fault as fault:
                fault.place.append(f"[{index}]")
                raise

    if field.message_type:
        return fill_children if repeated else fill_child
    if repeated:
        return lambda message, values, _: getattr(message, name).extend(values)
    convert = _converter(field)
    return lambda message, value, _: setattr(message, name, convert(value))


def _fill_text_pair(pair: Any, document: Any) -> bool:
    """A shortcut for what most of a request is. False leaves anything else, and any fault, to `_fill`."""
    try:
        if len(document) == 2 and len(value := document["value"]) == 1 and "stringValue" in value:
            pair.key = document["key"]
            pair.value.string_value = value["stringValue"]
            return True
    except (TypeError, ValueError, KeyError):
        pass
    return False


def _converter(field: Any) -> Callable[[Any], object]:
    if field.name in _ID_BYTES:
        size = _ID_BYTES[field.name]
        return lambda value: _id(value, size)
    if field.enum_type:
        numbers = {value.name: value.number for value in field.enum_type.values}
        return lambda value: numbers[value] if value in numbers else _integer(value)
    converters: dict[int, Callable[[Any], object]] = {
        field.TYPE_STRING: lambda value: value,
        field.TYPE_BOOL: lambda value: {True: True, False: False, "true": True, "false": False}[value],
        field.TYPE_DOUBLE: float,
        field.TYPE_BYTES: _base64,
    }
    return converters.get(field.type, _integer)


def _integer(value: Any) -> int:
    if isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()):
        raise ValueError
    return int(value)


def _base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def _id(text: str, size: int) -> bytes:
    if re.fullmatch(r"(?:[0-9a-fA-F]{2})*", text):
        return bytes.fromhex(text)
    try:
        decoded = _base64(text)
    except ValueError:
        return _IMPOSSIBLE_ID
    return decoded if len(decoded) == size else _IMPOSSIBLE_ID

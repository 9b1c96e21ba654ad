"""Looks at every span of a request at once, with no loop in Python.

The request is parsed with a schema in which repeated messages are singular and ids are repeated. The parser then
merges all spans into one, which lists every id and has every kind of value that any of them has.
"""

import re
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Request": {"resource_spans": (1, "ResourceSpans")},
    "ResourceSpans": {"resource": (1, "Resource"), "scope_spans": (2, "ScopeSpans")},
    "Resource": {"attributes": (1, "Pair")},
    "ScopeSpans": {"span": (2, "Span")},
    "Span": {
        "trace_ids": (1, "bytes"),
        "span_ids": (2, "bytes"),
        "parent_ids": (4, "bytes"),
        "attributes": (9, "Pair"),
        "event": (11, "Event"),
        "link": (13, "Link"),
    },
    "Event": {"attributes": (3, "Pair")},
    "Link": {"attributes": (4, "Pair")},
    "Pair": {"value": (2, "Value")},
    "Value": {"array": (5, "Array"), "maps": (6, "bytes"), "blobs": (7, "bytes"), "indexes": (8, "int")},
    "Array": {"item": (1, "Item")},
    "Item": {"texts": (1, "bytes"), "arrays": (5, "bytes"), "maps": (6, "bytes"), "blobs": (7, "bytes")},
}
_EMPTY_ARRAY = b"\x12\x02\x2a\x00"  # the engine reads it as no value
_ESCAPED_DIFFERENTLY = re.compile(rb"[\x0b\x0e-\x1f]|\xe2\x80[\xa8\xa9]")


class ProbeResult(NamedTuple):
    ids_valid: bool
    engine_can_decode: bool


def _request_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="probe.proto", package="probe", syntax="proto2")
    scalars = {"bytes": _Field.TYPE_BYTES, "int": _Field.TYPE_INT32}
    for name, fields in _MESSAGES.items():
        add = file.message_type.add(name=name).field.add
        for field, (number, kind) in fields.items():
            if kind in scalars:
                add(name=field, number=number, label=_Field.LABEL_REPEATED, type=scalars[kind])
            else:
                add(name=field, number=number, type=_Field.TYPE_MESSAGE, type_name=f".probe.{kind}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("probe.Request"))


_Request = _request_class()


def probe(payload: bytes, spans: int) -> ProbeResult:
    """`payload` is as protobuf itself writes a request, so that no span has a field twice."""
    merged = _Request.FromString(payload).resource_spans
    span = merged.scope_spans.span
    ids_valid = (
        len(span.trace_ids) == len(span.span_ids) == spans
        and _all_possible(set(span.trace_ids), 16)
        and _all_possible({*span.span_ids, *span.parent_ids}, 8)
    )
    values = (holder.attributes.value for holder in (merged.resource, span, span.event, span.link))
    return ProbeResult(ids_valid, all(map(_is_flat, values)) and _EMPTY_ARRAY not in payload)


def _all_possible(ids: set[bytes], size: int) -> bool:
    return set(map(len, ids)) <= {size} and bytes(size) not in ids


def _is_flat(value: Any) -> bool:
    item = value.array.item
    nested = value.maps or value.blobs or value.indexes or item.arrays or item.maps or item.blobs
    return not nested and not _ESCAPED_DIFFERENTLY.search(b"".join(item.texts))

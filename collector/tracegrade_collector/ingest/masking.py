"""Masks a request before it is stored, for senders that do not mask for themselves."""

import hmac
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.masking import Masker
from tracegrade_collector.ingest.validation import ValidRequest
from tracegrade_scorers.config.collector import Masking

_UNTAGGED = re.compile(r"\[masked:(\w+)\]")


class TaggingMasker(Masker):
    """Adds a keyed digest of the text to each mark, as in `[masked:email:3fa1c09b77d2]`.

    Otherwise calls that differ only in what was masked would read as repeats, and all users as one.
    """

    def __init__(self, masking: Masking, key: str) -> None:
        if not key:
            raise TracegradeError(
                "[collector.masking] needs TRACEGRADE_MASK_KEY: a random text, the same on every collector"
            )
        super().__init__([*masking.rules, *masking.patterns])
        self._key = key.encode()

    def mask(self, text: str) -> str:
        masked = super().mask(text)
        # In JSON each value is tagged by itself, so that the same arguments look the same in any message.
        return masked if masked == text or _is_json(text) else self._tagged(masked, text)

    def mask_value(self, value: object, name: str = "") -> object:
        masked = super().mask_value(value, name)
        if name and masked == "[masked:secret]" != value:
            return self._tagged(masked, json.dumps(value, sort_keys=True, default=repr))
        return masked

    def _tagged(self, masked: str, original: str) -> str:
        digest = hmac.digest(self._key, original.encode(errors="replace"), "sha256")[:6].hex()
        return _UNTAGGED.sub(rf"[masked:\1:{digest}]", masked)


def _is_json(text: str) -> bool:
    try:
        return text.lstrip()[:1] in ("{", "[", '"') and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def masked(checked: ValidRequest, masker: Masker) -> ValidRequest:
    request: Any
    if checked.signal == "traces":
        request = ExportTraceServiceRequest.FromString(checked.payload)
        for span in _records(request.resource_spans, "scope_spans", "spans", masker):
            for named in (span, *span.events):
                named.name = _text(named.name, masker)
            for holder in (*span.events, *span.links):
                _mask_pairs(holder.attributes, masker)
            if span.status.message:
                span.status.message = _text(span.status.message, masker)
    else:
        request = ExportLogsServiceRequest.FromString(checked.payload)
        for record in _records(request.resource_logs, "scope_logs", "log_records", masker):
            _mask_value(record.body, "", masker)
    payload = request.SerializeToString()
    return replace(checked, payload=payload, row_bytes=checked.row_bytes + len(payload) - len(checked.payload))


def _records(resources: Any, scopes: str, records: str, masker: Masker) -> Iterable[Any]:
    """Masks the attributes on the way."""
    for resource in resources:
        _mask_pairs(resource.resource.attributes, masker)
        for scoped in getattr(resource, scopes):
            for record in getattr(scoped, records):
                _mask_pairs(record.attributes, masker)
                yield record


def _mask_pairs(pairs: Any, masker: Masker) -> None:
    for pair in pairs:
        _mask_value(pair.value, pair.key.rpartition(".")[2], masker)


def _mask_value(value: Any, name: str, masker: Masker) -> None:
    match value.WhichOneof("value"):
        case "string_value":
            value.string_value = _text(value.string_value, masker, name)
        case "bytes_value":
            text = value.bytes_value.decode(errors="surrogateescape")
            if (hidden := str(masker.mask_value(text, name))) != text:
                value.bytes_value = hidden.encode(errors="replace")
        case "array_value":
            for item in value.array_value.values:
                _mask_value(item, name, masker)
        case "kvlist_value":
            _mask_pairs(value.kvlist_value.values, masker)
            for pair in value.kvlist_value.values:  # unlike an attribute's name, these keys can be data
                pair.key = _text(pair.key, masker)


def _text(text: str, masker: Masker, name: str = "") -> str:
    """JSON can encode a lone surrogate, which protobuf cannot hold."""
    hidden = str(masker.mask_value(text, name))
    return text if hidden == text else hidden.encode(errors="replace").decode()

"""Turns a request's body into something that cannot fail the insert that it shares with others."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade._shared.collector_address import Signal
from tracegrade_collector.ingest.probe import probe
from tracegrade_collector.ingest.refusals import Refusal, TooLarge
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.text import without_lone_surrogates

MAX_RECORDS = 500_000
MAX_ROW_BYTES = 2**30
_ROW_BYTES = 200  # of a row with nothing in it


@dataclass(frozen=True, slots=True)
class ValidRequest:
    signal: Signal
    payload: bytes = b""  # a protobuf request
    records: int = 0
    row_bytes: int = 0  # with the resource and the scope repeated in every row
    engine_can_decode: bool = False
    rejected: int = 0
    why_rejected: str = ""


def check(signal: Signal, body: bytes, is_json: bool) -> ValidRequest:
    """Raises Refusal."""
    if signal == "traces":
        return _check_spans(_parse(body, is_json, ExportTraceServiceRequest, trace_request_from_json))
    if signal == "logs":
        return _check_logs(_parse(body, is_json, ExportLogsServiceRequest, logs_request_from_json))
    return ValidRequest(signal)


def _parse(body: bytes, is_json: bool, request_class: Any, from_json: Callable[[object], Any]) -> Any:
    try:
        if is_json:
            return from_json(_document(body.removeprefix(b"\xef\xbb\xbf") or b"{}"))
        request = request_class.FromString(body)
    except DecodeError as error:
        raise Refusal(f"the body is not an OTLP protobuf request: {error}") from error
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not an OTLP/JSON request: {error}") from error
    request.DiscardUnknownFields()  # among them are known fields of the wrong type, on which the engine fails
    return request


def _document(body: bytes) -> object:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # the slower parser takes half a surrogate pair, and words the other faults
        return without_lone_surrogates(json.loads(body))


def _measure(groups: list[tuple[Any, Any, Any]]) -> tuple[int, int]:
    """How many records the (resource, scope, records) groups have, and what they repeat in their rows."""
    count = sum(len(records) for _, _, records in groups)
    if count > MAX_RECORDS:
        raise TooLarge(f"a request may hold {MAX_RECORDS:,} records; this one has {count:,}")
    repeated = 0
    for resource, scope, records in groups:
        repeated += (resource + scope.ByteSize() + _ROW_BYTES) * len(records)
    if repeated > MAX_ROW_BYTES:
        raise TooLarge("the resource, stored with each of its records, would take more than 1 GiB")
    return count, repeated


def _groups(resources: Any, scopes: str, records: str) -> list[tuple[Any, Any, Any]]:
    return [
        (size, scoped.scope, getattr(scoped, records))
        for resource in resources
        for size in [resource.resource.ByteSize()]
        for scoped in getattr(resource, scopes)
    ]


def _check_spans(request: ExportTraceServiceRequest) -> ValidRequest:
    groups = _groups(request.resource_spans, "scope_spans", "spans")
    count, repeated = _measure(groups)
    payload = request.SerializeToString()
    findings = probe(payload, count)
    faults: list[str] = []
    if not findings.ids_valid:
        faults = _remove(groups, _span_fault)
        payload = request.SerializeToString()
    why = f"{len(faults)} span(s) rejected; the first: {faults[0]}" if faults else ""
    size = len(payload) + repeated
    return ValidRequest("traces", payload, count - len(faults), size, findings.engine_can_decode, len(faults), why)


def _check_logs(request: ExportLogsServiceRequest) -> ValidRequest:
    groups = _groups(request.resource_logs, "scope_logs", "log_records")
    count, repeated = _measure(groups)
    faults = _remove(groups, _log_fault)
    payload = request.SerializeToString()
    why = f"{len(faults)} log record(s) rejected; the first: {faults[0]}" if faults else ""
    return ValidRequest("logs", payload, count - len(faults), len(payload) + repeated, False, len(faults), why)


def _remove(groups: list[tuple[Any, Any, Any]], fault_of: Callable[[Any], str | None]) -> list[str]:
    faults: list[str] = []
    for _, _, records in groups:
        found = list(map(fault_of, records))
        if any(found):
            kept = [record for record, fault in zip(records, found, strict=True) if not fault]
            del records[:]
            records.extend(kept)
            faults += filter(None, found)
    return faults


def _span_fault(span: Any) -> str | None:
    if not any(span.parent_span_id) and len(span.parent_span_id) == 8:
        span.parent_span_id = b""  # how some senders say "no parent"
    if len(span.trace_id) != 16 or not any(span.trace_id):
        return f"span {span.name[:80]!r} needs a trace id of 16 bytes, not all zero"
    if len(span.span_id) != 8 or not any(span.span_id):
        return f"span {span.name[:80]!r} needs a span id of 8 bytes, not all zero"
    if len(span.parent_span_id) not in (0, 8):
        return f"span {span.name[:80]!r} needs a parent id of 8 bytes, or none"
    return None


def _log_fault(record: Any) -> str | None:
    if len(record.trace_id) not in (0, 16) or len(record.span_id) not in (0, 8):
        return "a log record's trace id must have 16 bytes and its span id 8, or none"
    if not any(record.trace_id):
        record.trace_id = record.span_id = b""
    return None

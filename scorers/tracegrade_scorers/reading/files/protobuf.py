"""OTLP protobuf files: requests one after another, bare or framed by the OpenTelemetry Collector's file exporter."""

import io
import json
from collections.abc import Iterator
from typing import BinaryIO

import zstandard
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade_scorers.model.span import LogRecord, Span
from tracegrade_scorers.reading.files.documents import otlp_records
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

MAX_MESSAGE_BYTES = 512 * 2**20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_RESOURCE_TAG = b"\x0a"


class ProtobufStream:
    """Raises ValueError; `offset` is then the place."""

    def __init__(self, source: BinaryIO) -> None:
        self.offset = 0
        self._source = source

    def records(self) -> Iterator[Span | LogRecord]:
        while start := self._source.read(1):
            prefix, size = self._varint_prefix(start) if start == _RESOURCE_TAG else self._frame_prefix(start)
            if size > MAX_MESSAGE_BYTES:
                raise ValueError("not a trace file that Tracegrade knows: neither JSON nor OTLP protobuf")
            body = self._source.read(size)
            if len(body) < size:
                raise ValueError("not OTLP protobuf, or cut short")
            yield from _request_records(prefix + body) if start == _RESOURCE_TAG else _frame_records(body)
            self.offset += len(prefix) + size

    def _varint_prefix(self, prefix: bytes) -> tuple[bytes, int]:
        size = 0
        for shift in range(0, 35, 7):
            byte = self._source.read(1)
            if not byte:
                break
            prefix += byte
            size |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return prefix, size
        raise ValueError("not OTLP protobuf, or cut short")

    def _frame_prefix(self, start: bytes) -> tuple[bytes, int]:
        prefix = start + self._source.read(3)
        return prefix, int.from_bytes(prefix.ljust(4, b"\xff"))


def _frame_records(body: bytes) -> Iterator[Span | LogRecord]:
    if body.startswith(ZSTD_MAGIC):
        body = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(body)).read(MAX_MESSAGE_BYTES)
    return otlp_records(json.loads(body)) if body.startswith(b"{") else _request_records(body)


def _request_records(body: bytes) -> Iterator[Span | LogRecord]:
    """Traces and logs share their outer field numbers; only a span has a trace id in field 1."""
    try:
        spans = list(spans_from_request(ExportTraceServiceRequest.FromString(body)))
        if any(span.trace_id for span in spans):
            return iter(spans)
    except DecodeError:
        pass
    try:
        return logs_from_request(ExportLogsServiceRequest.FromString(body))
    except DecodeError as error:
        raise ValueError("not valid OTLP protobuf") from error

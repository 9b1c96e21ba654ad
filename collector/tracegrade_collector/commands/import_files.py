"""`tracegrade import`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL, PROTOBUF
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable

if TYPE_CHECKING:
    from tracegrade_scorers.model.span import LogRecord, Span

_REQUEST_BYTES = 4 * 2**20


def import_files(
    files: Annotated[list[Path], typer.Argument(help="Trace files of any kind that 'score' reads, or - for stdin.")],
    url: Url = DEFAULT_URL,
) -> None:
    """Send saved traces to a collector, which stores and scores them.

    Importing a file twice changes nothing.
    """
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    from tracegrade_scorers.model.span import LogRecord, Span
    from tracegrade_scorers.reading.files.read import read_traces
    from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

    traces = spans_sent = logs_sent = 0
    rejections = []

    def records() -> Iterator[Span | LogRecord]:
        nonlocal traces
        for trace in read_traces(files, progress=sys.stderr.isatty()):
            traces += bool(trace.spans)
            yield from trace.logs
            yield from trace.spans

    with Client(url) as client:

        def post(path: str, body: bytes) -> bytes:
            headers = {"Content-Type": PROTOBUF}
            return client.request("POST", path, "INGEST", content=body, headers=headers).content

        client.request("GET", "/healthz")  # fail before a large file is read
        for batch in _batches(records()):
            if logs := [record for record in batch if isinstance(record, LogRecord)]:
                reply = post("/v1/logs", request_from_logs(logs).SerializeToString())
                logs_result = ExportLogsServiceResponse.FromString(reply).partial_success
                logs_sent += len(logs) - logs_result.rejected_log_records
                rejections.append(logs_result.error_message)
            if spans := [record for record in batch if isinstance(record, Span)]:
                reply = post("/v1/traces", request_from_spans(spans).SerializeToString())
                spans_result = ExportTraceServiceResponse.FromString(reply).partial_success
                spans_sent += len(spans) - spans_result.rejected_spans
                rejections.append(spans_result.error_message)
    for rejection in filter(None, rejections):
        print(f"tracegrade: {printable(rejection)}", file=sys.stderr)
    if not spans_sent and not logs_sent:
        raise TracegradeError(f"{', '.join(map(str, files))}: no span or log record to import")
    print(f"Imported {traces:,} trace(s) into {client.url}: {spans_sent:,} span(s), {logs_sent:,} log record(s).")


def _batches(records: "Iterable[Span | LogRecord]") -> "Iterator[list[Span | LogRecord]]":
    batch, size = [], 0
    for record in records:
        batch.append(record)
        holders = (record, *getattr(record, "events", ()))
        size += 300 + len(getattr(record, "body", ""))
        size += sum(len(text) for holder in holders for text in holder.attributes.values())
        if size >= _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

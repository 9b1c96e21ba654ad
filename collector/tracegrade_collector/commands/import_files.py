"""`tracegrade import`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL, PROTOBUF
from tracegrade._shared.collector_client import Client, CollectorError, Url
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

    Importing a file twice changes nothing. If the collector rejects a part, the rest is still sent, and the exit code
    is 2.
    """
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    from tracegrade_scorers.model.span import LogRecord, Span
    from tracegrade_scorers.reading.files.read import read_traces
    from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

    traces = 0
    stored, rejected = Counter[str](), Counter[str]()
    causes: dict[str, None] = {}

    def records() -> Iterator[Span | LogRecord]:
        nonlocal traces
        for trace in read_traces(files, progress=sys.stderr.isatty()):
            traces += bool(trace.spans)
            yield from trace.logs
            yield from trace.spans

    with Client(url) as client:

        def post(path: str, noun: str, count: int, body: bytes) -> None:
            try:
                reply = client.request("POST", path, "INGEST", content=body, headers={"Content-Type": PROTOBUF}).content
                # The replies to spans and to log records are the same on the wire.
                partly = ExportTraceServiceResponse.FromString(reply).partial_success
                lost, cause = partly.rejected_spans, partly.error_message
            except CollectorError as error:
                if error.status != 403 or not count:
                    raise
                lost, cause = count, str(error)  # a narrowed token may send none of this batch
            stored[noun] += count - lost
            rejected[noun] += lost
            causes[cause] = None

        client.request("GET", "/healthz")  # fail before a large file is read
        post("/v1/traces", "span", 0, b"")  # and so with a token that may send nothing
        for batch in _batches(records()):
            if logs := [record for record in batch if isinstance(record, LogRecord)]:
                post("/v1/logs", "log record", len(logs), request_from_logs(logs).SerializeToString())
            if spans := [record for record in batch if isinstance(record, Span)]:
                post("/v1/traces", "span", len(spans), request_from_spans(spans).SerializeToString())
    for cause in filter(None, causes):
        print(f"tracegrade: {printable(cause)}", file=sys.stderr)
    named, amounts = ", ".join(map(str, files)), f"{stored['span']:,} span(s), {stored['log record']:,} log record(s)"
    if rejected.total():
        # A reply does not say which traces it rejected, so none are counted.
        lost = " and ".join(f"{count:,} {noun}(s)" for noun, count in rejected.items() if count)
        raise TracegradeError(f"{named}: {client.url} rejected {lost}. It stored {amounts}")
    if not stored.total():
        raise TracegradeError(f"{named}: no span or log record to import")
    print(f"Imported {traces:,} trace(s) into {client.url}: {amounts}.")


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

"""Tells JSON documents apart by their shape."""

from collections.abc import Iterable, Iterator
from typing import Any

from tracegrade._shared.values import dig
from tracegrade_scorers.model.span import LogRecord, Span
from tracegrade_scorers.reading.files import benchmarks, jaeger, span_dumps
from tracegrade_scorers.reading.files.transcripts import is_message, transcript_spans
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

_OTLP_KEYS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs", "resourceMetrics")
_KNOWN = "OTLP, Jaeger, Tempo, span dumps, chat transcripts, tau-bench and tau2-bench results"


class UnknownFormat(ValueError):
    pass


def records_of(documents: Iterable[Any]) -> Iterator[Span | LogRecord]:
    """Consecutive messages are one transcript."""
    messages: list[Any] = []
    for ordinal, document in enumerate(documents):
        if is_message(document):
            messages.append(document)
            continue
        if messages:
            yield from transcript_spans({"messages": messages}, ordinal)
            messages = []
        yield from _records(document, ordinal)
    if messages:
        yield from transcript_spans({"messages": messages}, -1)


def otlp_records(document: Any) -> Iterator[Span | LogRecord]:
    yield from spans_from_request(trace_request_from_json(document))
    yield from logs_from_request(logs_request_from_json(document))


def _records(document: Any, ordinal: int) -> Iterable[Span | LogRecord]:
    if isinstance(document, list):
        return (
            transcript_spans({"messages": document}, ordinal) if is_message(dig(document, 0)) else records_of(document)
        )
    if not isinstance(document, dict):
        raise UnknownFormat(f"expected an object, not {repr(document)[:40]}")
    if not document:
        return ()
    if any(key in document for key in _OTLP_KEYS):
        return otlp_records(document)
    if "simulations" in document:
        return benchmarks.tau2_spans(document, ordinal)
    if "traj" in document:
        return benchmarks.tau_spans(document, ordinal)
    if "traceID" in document and "spans" in document:
        return jaeger.trace_spans(document)
    if span_dumps.is_log(document):
        return [span_dumps.log_of(document)]
    if span_dumps.is_span(document):
        return [span_dumps.span_of(document)]
    if isinstance(document.get("messages"), list):
        return transcript_spans(document, ordinal)
    for wrapper in ("data", "spans", "trace", "traces", "result"):
        if isinstance(document.get(wrapper), list | dict):
            return _records(document[wrapper], ordinal)
    keys = ", ".join(list(document)[:5])
    raise UnknownFormat(f"an object with the keys {keys[:120]} is no format that Tracegrade reads ({_KNOWN})")

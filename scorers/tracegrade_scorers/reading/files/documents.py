"""Tells JSON documents apart by their shape."""

from collections.abc import Iterable, Iterator
from typing import Any

from tracegrade._shared.values import dig
from tracegrade_scorers.model.span import LogRecord, Span
from tracegrade_scorers.reading.files import (
    atif,
    benchmarks,
    inspect_logs,
    jaeger,
    langfuse,
    langsmith,
    mlflow,
    phoenix,
    span_dumps,
)
from tracegrade_scorers.reading.files.conversion import Record
from tracegrade_scorers.reading.files.tables import frame_rows
from tracegrade_scorers.reading.files.transcripts import is_message, transcript_records
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

_OTLP_KEYS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs", "resourceMetrics")
_KNOWN = (
    "OTLP, Jaeger, Tempo, span dumps, chat transcripts, Langfuse, LangSmith, Phoenix, MLflow, Inspect, ATIF, tau-bench "
    "and tau2-bench"
)


class UnknownFormat(ValueError):
    pass


def records_of(documents: Iterable[Any]) -> Iterator[Record]:
    """Consecutive messages are one transcript."""
    messages: list[Any] = []
    for ordinal, document in enumerate(documents):
        if is_message(document):
            messages.append(document)
            continue
        if messages:
            yield from transcript_records({"messages": messages}, ordinal)
            messages = []
        yield from _records(document, ordinal)
    if messages:
        yield from transcript_records({"messages": messages}, -1)


def otlp_records(document: Any) -> Iterator[Span | LogRecord]:
    yield from spans_from_request(trace_request_from_json(document))
    yield from logs_from_request(logs_request_from_json(document))


def _records(document: Any, ordinal: int) -> Iterable[Record]:
    if isinstance(document, list):
        return (
            transcript_records({"messages": document}, ordinal)
            if is_message(dig(document, 0))
            else records_of(document)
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
    if (rows := frame_rows(document)) is not None:
        return records_of(rows)
    if (exported := _exported(document)) is not None:
        return exported
    if span_dumps.is_log(document):
        return [span_dumps.log_of(document)]
    if span_dumps.is_span(document):
        return [span_dumps.span_of(document)]
    if isinstance(document.get("messages"), list):
        return transcript_records(document, ordinal)
    for wrapper in ("data", "spans", "trace", "traces", "result", "runs", "observations"):
        if isinstance(document.get(wrapper), list | dict):
            return _records(document[wrapper], ordinal)
    keys = ", ".join(list(document)[:5])
    raise UnknownFormat(f"an object with the keys {keys[:120]} is no format that Tracegrade reads ({_KNOWN})")


def _exported(document: dict[str, Any]) -> Iterable[Record] | None:
    """What another tracing or evaluation tool exported."""
    if atif.is_trajectory(document):
        return atif.trajectory_records(document)
    if inspect_logs.is_log(document):
        return inspect_logs.log_records(document)
    if mlflow.is_trace(document):
        return mlflow.trace_records(document)
    if isinstance(document.get("attributes"), list) and span_dumps.is_span(document):  # OTLP's, without a request
        request = trace_request_from_json({"resourceSpans": [{"scopeSpans": [{"spans": [document]}]}]})
        return map(phoenix.with_whole_metadata, spans_from_request(request))
    if mlflow.is_span(document):
        return [mlflow.mlflow_span(document)]
    if phoenix.is_annotation(document):
        return [phoenix.annotation_log(document)]
    if phoenix.is_span(document):
        return [phoenix.phoenix_span(document)]
    if langsmith.is_run(document):
        return langsmith.run_records(document)
    if langsmith.is_feedback(document):
        return [langsmith.feedback_record(document)]
    return langfuse.records(document) if langfuse.is_export(document) else None

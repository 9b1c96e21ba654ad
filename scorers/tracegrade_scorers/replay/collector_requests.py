"""What the replay asks of a collector: a service's spans, and to store a report with its runs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade._shared.collector_client import Client, CollectorError
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.report_fields import ReportData
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request
from tracegrade_scorers.reports.runs.saved import SPANS_FILE, lines_of
from tracegrade_scorers.reports.runs.transcript import Transcript

_LABELS = ("suite", "service", "agent", "version", "commit", "branch")
_REQUEST_BYTES = 2 * 2**20
_TIMEOUT_SECONDS = 30
_PATIENCE_SECONDS = 15  # the verdict is already printed, and a CI job is waiting


def connect(url: str) -> Client:
    return Client(url, timeout=_TIMEOUT_SECONDS, patience=_PATIENCE_SECONDS)


def fetch_trace(collector: Client, trace_id: str) -> Trace:
    """Empty if the collector has no span of it yet."""
    try:
        document = collector.get(f"/api/traces/{trace_id}")
        spans = trace_request_from_json({"resourceSpans": document.get("resourceSpans", [])})
        logs = logs_request_from_json({"resourceLogs": document.get("resourceLogs", [])})
    except CollectorError as error:
        if error.status == 404:
            return Trace()
        raise
    except (ValueError, AttributeError) as error:
        raise TracegradeError(f"the collector at {collector.url} did not give a trace: {error}") from None
    return Trace(list(spans_from_request(spans)), list(logs_from_request(logs)))


def public_address(url: str) -> str | None:
    """Without its user and password. None for an address that cannot be used."""
    with suppress(TracegradeError), connect(url) as collector:
        return collector.url
    return None


def store_eval(url: str, report: ReportData, shown_runs: Mapping[str, Transcript], folder: Path) -> None:
    """`shown_runs` are those that the report's page opens. An error says what was not stored."""
    lost = "the report was"
    try:
        with connect(url) as collector:
            store_report(collector, report, shown_runs)
            lost = "the runs were"
            if report["agent"]:  # recorded runs keep their ids, and may be in the collector as production's
                store_spans(collector, folder)
    except TracegradeError as error:
        raise TracegradeError(f"{lost} not stored: {error}") from None


def store_report(collector: Client, report: ReportData, shown_runs: Mapping[str, Transcript]) -> None:
    labels = {name: value and str(value)[:500] for name, value in report.items() if name in _LABELS}
    body = {"report": report, "time": report["started_at"], **labels}
    try:
        collector.request("POST", "/api/evals", "INGEST", json={**body, "shown_runs": shown_runs})
    except CollectorError as error:
        if error.status not in (400, 413):
            raise
        collector.request("POST", "/api/evals", "INGEST", json=body)  # an older collector, or a low limit on size


def store_spans(collector: Client, folder: Path) -> None:
    """Scores in log records are left out, since the collector would keep them among production's."""
    for batch in _batches(lines_of(folder / SPANS_FILE)):
        documents = list(map(orjson.loads, batch))
        for path, key in (("/v1/logs", "resourceLogs"), ("/v1/traces", "resourceSpans")):
            if parts := [part for document in documents for part in document.get(key, ()) if not _is_score(part)]:
                headers, content = {"Content-Type": "application/json"}, orjson.dumps({key: parts})
                reply = collector.request("POST", path, "INGEST", content=content, headers=headers)
                if b"errorMessage" in reply.content:
                    raise TracegradeError(f"the collector refused some: {reply.text[:300]}")


def _is_score(part: Mapping[str, Any]) -> bool:
    records = (record for scoped in part.get("scopeLogs", ()) for record in scoped["logRecords"])
    return any(record.get("eventName") == EVALUATION_EVENT for record in records)


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for line in lines:
        if batch and size + len(line) > _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line)
    yield from [batch] if batch else ()

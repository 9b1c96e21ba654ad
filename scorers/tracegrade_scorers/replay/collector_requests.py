"""What the replay asks of a collector: a service's spans, and to store a report."""

from tracegrade._shared.collector_client import Client, CollectorError
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.report_fields import ReportData
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

_LABELS = ("suite", "service", "agent", "version", "commit", "branch")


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


def store_report(collector: Client, report: ReportData) -> None:
    labels = {name: value and str(value)[:500] for name, value in report.items() if name in _LABELS}
    body = {"report": report, "time": report["started_at"], **labels}
    collector.request("POST", "/api/evals", "INGEST", json=body)

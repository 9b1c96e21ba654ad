"""What the replay asks of a collector: a service's spans, and to store a report."""

import os
from typing import Any

import httpx

from tracegrade._shared.collector_address import base_url, checked_url
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

_LABELS = ("suite", "service", "agent", "version", "commit", "branch")


class CollectorApi:
    def __init__(self, url: str) -> None:
        self._url = base_url(checked_url(url))
        self._http = httpx.Client(timeout=30)

    def fetch_trace(self, trace_id: str) -> Trace:
        response = self._send("GET", f"/api/traces/{trace_id}", "TRACEGRADE_READ_TOKEN")
        if response.status_code == 404:
            return Trace()
        try:
            document = response.json()
            spans = trace_request_from_json({"resourceSpans": document.get("resourceSpans", [])})
            logs = logs_request_from_json({"resourceLogs": document.get("resourceLogs", [])})
        except (ValueError, AttributeError) as error:
            raise TracegradeError(f"{response.url} did not give a trace: {error}") from None
        return Trace(list(spans_from_request(spans)), list(logs_from_request(logs)))

    def store_report(self, report: dict[str, Any]) -> None:
        labels = {name: report[name] and report[name][:500] for name in _LABELS}
        body = {"report": report, "time": report["started_at"], **labels}
        self._send("POST", "/api/evals", "TRACEGRADE_INGEST_TOKEN", body)

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, route: str, token_name: str, body: object = None) -> httpx.Response:
        token = os.environ.get(token_name)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            response = self._http.request(method, self._url + route, json=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TracegradeError(f"the collector at {self._url} did not answer: {error}") from None
        if response.is_success or (method, response.status_code) == ("GET", 404):
            return response
        advice = f"Set {token_name}." if response.status_code in (401, 403) else response.text[:200]
        raise TracegradeError(f"the collector at {self._url} answered {response.status_code}. {advice}")

"""The small server that agents in other processes talk to: OTLP/HTTP for their spans, and answers for the doors."""

import json
import re
import threading
import time
import zlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade._shared.collector_address import DEFAULT_URL, PROTOBUF
from tracegrade._shared.errors import LimitExceeded, TracegradeError
from tracegrade._shared.interception import StubbedError, ToolRefused, request_from, response_fields, response_from
from tracegrade_scorers.model.span import LogRecord, Span, Trace
from tracegrade_scorers.reading.otlp.json_encoding import logs_request_from_json, trace_request_from_json
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request
from tracegrade_scorers.replay.agents.base import AgentRequest
from tracegrade_scorers.replay.stubs import RunStubs

MAX_BODY_BYTES = 64 * 2**20
_ROUTE = re.compile(r"(?:/runs/(?P<run>[0-9a-f]{32}))?/(?P<what>v1/traces|v1/logs|v1/metrics|stubs)")


@dataclass
class Inbox:
    stubs: RunStubs
    trace: Trace = field(default_factory=Trace)
    last_arrival: float = 0.0


class Receiver(ThreadingHTTPServer):
    """Keeps only the spans of runs under way. Below `/runs/ID`, every span belongs to that run."""

    request_queue_size = 256

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        try:
            super().__init__((host or "127.0.0.1", int(port)), _Handler)
        except (OSError, ValueError, OverflowError) as error:
            raise TracegradeError(
                f"cannot listen for the agent's spans on {address} ({error}). If 'tracegrade serve' has that port and "
                f"the agent sends to it, add --spans-from {DEFAULT_URL}. Otherwise give another with --listen."
            ) from None
        self.inboxes: dict[str, Inbox] = {}
        self.unclaimed_spans = 0
        self.url = f"http://{self.server_name if host == '0.0.0.0' else host or '127.0.0.1'}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), name="tracegrade-receiver", daemon=True).start()

    def expect(self, request: AgentRequest) -> str:
        """Returns the run's own address."""
        self.inboxes[request.trace_id] = Inbox(request.stubs)
        return f"{self.url}/runs/{request.trace_id}"

    def deliver(self, records: Iterable[Span | LogRecord], run: str | None) -> None:
        for record in records:
            record.trace_id = run or record.trace_id
            if (inbox := self.inboxes.get(record.trace_id)) is None:
                self.unclaimed_spans += 1
                continue
            inbox.last_arrival = time.monotonic()
            if isinstance(record, Span):
                inbox.trace.spans.append(record)
            else:
                inbox.trace.logs.append(record)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A command that was stopped in mid-request is expected, and is not logged."""


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        route = _ROUTE.fullmatch(self.path)
        is_json = "json" in self.headers.get("Content-Type", "")
        try:
            body = self._body()
            if route is None:
                return self._reply(404, {"message": "no such route"})
            if route["what"] == "stubs":
                return self._reply(200, self._answer(route["run"], json.loads(body)))
            self.server.deliver(_records(route["what"], body, is_json), route["run"])
        except (ValueError, KeyError, TypeError, DecodeError, zlib.error) as error:
            return self._reply(400, {"message": str(error)})
        self._reply(200, {} if is_json else None)

    def _answer(self, run: str | None, question: dict[str, Any]) -> dict[str, object]:
        inbox = self.server.inboxes.get(run or "")
        if inbox is None:
            return {"refused": f"{question.get('tool', 'the call')} was not run: its replayed run is over"}
        try:
            return _answer_of(inbox.stubs, question)
        except StubbedError as error:
            return {"error": str(error)}
        except ToolRefused as error:
            return {"refused": str(error)}
        except LimitExceeded as error:
            return {"limit": str(error)}

    def _body(self) -> bytes:
        body = bytearray()
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            while size := int(self.rfile.readline(64).split(b";")[0], 16):
                body += self.rfile.read(_within_limit(len(body) + size) - len(body))
                self.rfile.readline(2)
            self.rfile.readline(2)
        else:
            body += self.rfile.read(_within_limit(int(self.headers.get("Content-Length", 0))))
        if self.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
            return bytes(body)
        unpacked = zlib.decompressobj(wbits=47).decompress(body, MAX_BODY_BYTES + 1)
        _within_limit(len(unpacked))
        return unpacked

    def _reply(self, status: int, document: dict[str, Any] | None) -> None:
        body = b"" if document is None else json.dumps(document, default=str).encode()
        self.send_response(status)
        self.send_header("Content-Type", PROTOBUF if document is None else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _answer_of(stubs: RunStubs, question: dict[str, Any]) -> dict[str, object]:
    match question:
        case {"tool": str(tool)}:
            side_effects, nested = bool(question.get("side_effects")), bool(question.get("nested"))
            stubbed = stubs.tool_call(tool, question.get("arguments") or {}, side_effects, nested)
            return {"run": True} if stubbed is None else {"result": stubbed.result}
        case {"protected": list(tools)}:
            return {"protected": stubs.protected([str(tool) for tool in tools], bool(question.get("or_stubbed")))}
        case {"stop": str(reason)}:
            stubs.stop(reason)
        case {"model_call": True}:
            stubs.allow_model_call()
        case {"charge": dict(model_call)}:
            stubs.charge(model_call)
        case {"plan": True}:
            return {"plan": astuple(stubs.models.plan())}
        case {"request": list(request), "response": list(response)}:
            stubs.models.record(*request_from(request), response_from(response))
        case {"request": list(request)}:
            found = stubs.models.answer(*request_from(request))
            return {"response": found and response_fields(found)}
        case _:
            raise ValueError('name the "tool" that is about to be called')
    return {}


def _within_limit(size: int) -> int:
    if not 0 <= size <= MAX_BODY_BYTES:
        raise ValueError(f"a request may hold {MAX_BODY_BYTES} bytes")
    return size


def _records(route: str, body: bytes, is_json: bool) -> Iterable[Span | LogRecord]:
    if route == "v1/traces":
        spans = trace_request_from_json(json.loads(body)) if is_json else ExportTraceServiceRequest.FromString(body)
        return list(spans_from_request(spans))
    if route == "v1/logs":
        logs = logs_request_from_json(json.loads(body)) if is_json else ExportLogsServiceRequest.FromString(body)
        return list(logs_from_request(logs))
    return ()

"""One attempt to hand an encoded OTLP request to a collector, over HTTP or gRPC."""

import gzip
import logging
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import urlsplit

import httpx
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracegrade._export.destination import Destination
from tracegrade._shared.collector_address import PROTOBUF, otlp_setting
from tracegrade._shared.connection import connect, reply_text
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.model_requests import is_own_traffic

_DEFAULT_TIMEOUT_SECONDS = 10.0
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}
_HTTP_RETRIES = (408, 429, 502, 503, 504)
_GRPC_RETRIES = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_GRPC_SERVICES = {"traces": "trace.v1.TraceService", "logs": "logs.v1.LogsService"}

# httpx logs every request at the level INFO, which would put a line a second in the agent's log.
logging.getLogger("httpx").addFilter(lambda _: not is_own_traffic.get())


@dataclass(frozen=True, slots=True)
class ExportResult:
    status: Literal["accepted", "try_again", "refused"]
    cause: str = ""
    rejected: int = 0  # items of an accepted request that the collector did not keep
    retry_after: float = 0


class Transport(Protocol):
    def send(self, body: bytes, headers: dict[str, str]) -> ExportResult: ...


def open_transport(destination: Destination, timeout: float | None = None) -> Transport:
    compression = otlp_setting(destination.signal, "COMPRESSION").lower()
    if compression not in ("", "none", *_COMPRESSORS):
        raise TracegradeError(f"OTEL_EXPORTER_OTLP_COMPRESSION must be gzip, deflate or none, not {compression!r}")
    try:
        timeout = timeout or float(otlp_setting(destination.signal, "TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS)
    except ValueError:
        raise TracegradeError("OTEL_EXPORTER_OTLP_TIMEOUT must be a number of seconds") from None
    return (_Grpc if destination.protocol == "grpc" else _Http)(destination, timeout, compression)


class _Http:
    def __init__(self, destination: Destination, timeout: float, compression: str) -> None:
        self._url = httpx.URL(destination.url)
        self._client = connect(self._url.copy_with(raw_path=b"/"), httpx.Timeout(timeout), destination.signal)
        self._client.headers.update({**destination.headers(), "content-type": PROTOBUF})
        self._compress = _COMPRESSORS.get(compression)
        if self._compress:
            self._client.headers["content-encoding"] = compression

    def send(self, body: bytes, headers: dict[str, str]) -> ExportResult:
        content = self._compress(body) if self._compress else body
        try:
            response = self._client.post(self._url, content=content, headers=headers, follow_redirects=True)
        except httpx.RequestError as error:
            return ExportResult("try_again", _system_reason(str(error)) or type(error).__name__)
        if response.is_success and response.request.method == "POST":  # some redirects turn it into a GET
            return _accepted(response.content)
        is_page = "html" in response.headers.get("content-type", "")
        cause = f"{response.status_code} {(not is_page and reply_text(response)) or response.reason_phrase}"
        if response.status_code not in _HTTP_RETRIES:
            return ExportResult("refused", "it redirects to a page" if response.is_success else cause)
        wait = response.headers.get("retry-after", "")
        return ExportResult("try_again", cause, retry_after=int(wait) if wait.isdecimal() else 0)


class _Grpc:
    def __init__(self, destination: Destination, timeout: float, compression: str) -> None:
        import grpc

        signal, address = destination.signal, urlsplit(destination.url)
        target = address.netloc if address.scheme in ("http", "https") else destination.url
        insecure = otlp_setting(signal, "INSECURE").lower() or str(address.scheme == "http").lower()
        packing = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}.get(compression)
        options = [("grpc.max_reconnect_backoff_ms", 5000)]  # by default it comes to wait two minutes
        if insecure == "true" and address.scheme != "https":
            channel = grpc.insecure_channel(target, options, packing)
        else:
            paths = (otlp_setting(signal, name) for name in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
            credentials = grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))
            channel = grpc.secure_channel(target, credentials, options, packing)
        self._export: Callable[..., bytes] = channel.unary_unary(
            f"/opentelemetry.proto.collector.{_GRPC_SERVICES[signal]}/Export"
        )
        self._headers, self._timeout = destination.headers(), timeout

    def send(self, body: bytes, headers: dict[str, str]) -> ExportResult:
        import grpc

        metadata = tuple({**self._headers, **headers}.items())
        try:
            return _accepted(self._export(body, timeout=self._timeout, metadata=metadata))
        except grpc.RpcError as error:
            code = error.code().name
            # OTLP lets RESOURCE_EXHAUSTED be tried again only if the server says when.
            has_hint = "retryinfo" in str(error.trailing_metadata()).lower()
            again = code in _GRPC_RETRIES or (code == "RESOURCE_EXHAUSTED" and has_hint)
            return ExportResult("try_again" if again else "refused", f"{code}: {error.details()}")


def _accepted(content: bytes) -> ExportResult:
    with suppress(DecodeError):
        partial = ExportTraceServiceResponse.FromString(content).partial_success  # every signal's has this shape
        return ExportResult("accepted", partial.error_message, max(partial.rejected_spans, 0))
    return ExportResult("accepted")


def _system_reason(complaint: str) -> str:
    return re.sub(r"^\[(?:Errno|WinError) -?\d+\] ", "", complaint)

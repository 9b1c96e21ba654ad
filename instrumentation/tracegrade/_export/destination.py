"""Where spans go, from `init`'s argument and the OTEL_* variables, and the stock exporters that take them there."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from tracegrade._shared.collector_address import DEFAULT_URL, Signal, base_url, checked_url
from tracegrade._tracing.error_guard import warn_once

_DEFAULT_GRPC_URL = "http://127.0.0.1:4317"
_EXPORTERS = {"traces": ("trace_exporter", "OTLPSpanExporter"), "logs": ("_log_exporter", "OTLPLogExporter")}
EXPORTER_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.http._log_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)


@dataclass(frozen=True, slots=True)
class Destination:
    signal: Signal
    protocol: Literal["http", "grpc"]
    url: str

    @property
    def shown(self) -> str:
        """Without a user, password or query."""
        address = urlsplit(self.url)
        return address._replace(netloc=address.netloc.rpartition("@")[2], query="").geturl()

    def headers(self) -> dict[str, str]:
        headers = dict(parse_env_headers(_setting(self.signal, "HEADERS"), liberal=True))
        if token := os.environ.get("TRACEGRADE_INGEST_TOKEN", "").strip():
            headers["authorization"] = f"Bearer {token}"
        return headers

    def exporter(self, timeout: float | None = None) -> Any:
        module, name = _EXPORTERS[self.signal]
        exporter = getattr(import_module(f"opentelemetry.exporter.otlp.proto.{self.protocol}.{module}"), name)
        return exporter(endpoint=self.url, headers=self.headers(), timeout=timeout)


def resolve(signal: Signal, endpoint: str | None = None, *, force_http: bool = False) -> Destination:
    exact = None if endpoint else _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    base = endpoint or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    if signal == "logs" and not (exact or base):
        # A verdict belongs with the spans that it is about.
        base = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not force_http and (_setting(signal, "PROTOCOL") or _setting("traces", "PROTOCOL")).lower() == "grpc":
        try:
            import_module("opentelemetry.exporter.otlp.proto.grpc")
            return Destination(signal, "grpc", exact or base or _DEFAULT_GRPC_URL)
        except ImportError:
            warn_once("grpc", 'OTEL_* asks for gRPC, which needs: pip install "tracegrade[grpc]". Using HTTP')
    url = checked_url(exact or base or DEFAULT_URL)
    return Destination(signal, "http", url if exact else f"{base_url(url)}/v1/{signal}")


def configured_endpoint(signal: Signal) -> str:
    """Empty if no OTEL_* variable says where this signal goes."""
    return _setting(signal, "ENDPOINT")


def _setting(signal: Signal, name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()

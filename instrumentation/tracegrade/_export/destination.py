"""Where spans go, from `init`'s argument and the OTEL_* variables."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Literal
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from tracegrade._shared.collector_address import (
    DEFAULT_URL,
    Signal,
    base_url,
    checked_url,
    otlp_setting,
    url_from_environment,
)
from tracegrade._tracing.error_guard import warn_once

_DEFAULT_GRPC_URL = "http://127.0.0.1:4317"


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
        headers = dict(parse_env_headers(otlp_setting(self.signal, "HEADERS"), liberal=True))
        if token := os.environ.get("TRACEGRADE_INGEST_TOKEN", "").strip():
            headers["authorization"] = f"Bearer {token}"
        return headers


def resolve(signal: Signal, endpoint: str | None = None, *, force_http: bool = False) -> Destination:
    exact = None if endpoint else _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    base = endpoint or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    if signal == "logs" and not (exact or base):
        # A verdict belongs with the spans that it is about.
        base = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not force_http and (otlp_setting(signal, "PROTOCOL") or otlp_setting("traces", "PROTOCOL")).lower() == "grpc":
        try:
            import_module("grpc")
            return Destination(signal, "grpc", exact or base or _DEFAULT_GRPC_URL)
        except ImportError:
            warn_once("grpc", 'OTEL_* asks for gRPC, which needs: pip install "tracegrade[grpc]". Using HTTP')
    url = checked_url(exact or base or DEFAULT_URL)
    return Destination(signal, "http", url if exact else f"{base_url(url)}/v1/{signal}")


def fallback_url() -> str | None:
    """For a command: TRACEGRADE_URL, unless OTEL_* names an address, or asks for gRPC, which has another port."""
    is_settled = otlp_setting("traces", "ENDPOINT") or otlp_setting("traces", "PROTOCOL").lower() == "grpc"
    return None if is_settled else url_from_environment()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()

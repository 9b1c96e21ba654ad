"""The collector's HTTP address and tokens, and the OTLP signals that it takes."""

import ipaddress
import os
from typing import Literal
from urllib.parse import urlsplit

from tracegrade._shared.errors import TracegradeError

DEFAULT_URL = "http://127.0.0.1:4318"
URL_VARIABLE = "TRACEGRADE_URL"
PROTOBUF = "application/x-protobuf"
SECOND_TOKEN_HEADER = "x-api-key"
DROPPED_HEADER = "x-tracegrade-dropped"  # how many spans a sender has had to drop since its last accepted request


def base_url(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1/traces")


def checked_url(url: str) -> str:
    url = url if "://" in url else f"http://{url}"
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return url
    except ValueError:
        pass
    raise TracegradeError(f"the collector's address must look like {DEFAULT_URL}, not {url.rpartition('@')[2]!r}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def url_from_environment() -> str | None:
    return os.environ.get(URL_VARIABLE, "").strip() or None


def secret_from_environment(variable: str) -> str:
    """Empty if it is not set."""
    secret = os.environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise TracegradeError(f"{variable} may hold only printable ASCII characters")
    return secret


Signal = Literal["traces", "logs", "metrics"]


def otlp_setting(signal: Signal, name: str) -> str:
    """OpenTelemetry's variable for this signal, or else the one for all of them. Empty if neither is set."""
    variables = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return next((value for variable in variables if (value := os.environ.get(variable, "").strip())), "")

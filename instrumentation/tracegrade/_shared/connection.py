"""An HTTP connection to a collector, for the commands and for sending spans alike."""

import ssl
from contextlib import suppress

import httpx

from tracegrade._shared.collector_address import PROTOBUF, Signal, is_loopback, otlp_setting
from tracegrade._shared.errors import TracegradeError

CA_VARIABLE = "OTEL_EXPORTER_OTLP_CERTIFICATE"


def connect(url: httpx.URL, timeout: httpx.Timeout, signal: Signal = "traces") -> httpx.Client:
    """A collector on this machine is reached without the proxy that the environment names."""
    direct: dict[str, httpx.BaseTransport | None] = {}
    if is_loopback(url.host):
        direct[f"all://{url.netloc.decode()}"] = None
    # Loading the public CAs is slow, and plain HTTP has no use for them.
    verify = _tls(signal) if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(base_url=url, timeout=timeout, mounts=direct, verify=verify)


def _tls(signal: Signal) -> ssl.SSLContext:
    """The public CAs, and what the OTEL_* variables add: a private CA and a client certificate."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    variable = CA_VARIABLE
    try:
        if path := otlp_setting(signal, "CERTIFICATE"):
            context.load_verify_locations(path)
        variable = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"
        if path := otlp_setting(signal, "CLIENT_CERTIFICATE"):
            context.load_cert_chain(path, otlp_setting(signal, "CLIENT_KEY") or None)
    except OSError as error:
        raise TracegradeError(f"{variable}: cannot read a PEM certificate from {path}: {error.strerror}") from error
    return context


def reply_text(response: httpx.Response) -> str:
    """What a refusal says, be it protobuf, JSON or plain text."""
    text = response.text.strip()
    if response.headers.get("content-type") == PROTOBUF:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.trace.v1.trace_pb2 import Status

        # It is a google.rpc.Status, which keeps its message in the same field. That package needs a recent protobuf.
        with suppress(DecodeError):
            text = Status.FromString(response.content).message
    with suppress(ValueError, KeyError, TypeError):
        text = response.json()["detail"]
    return " ".join(str(text).split())

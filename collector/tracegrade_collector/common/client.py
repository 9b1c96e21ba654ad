"""How commands talk to a running collector. Needs nothing from the `server` extra."""

import os
import ssl
import time
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import httpx
import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.access import SECOND_TOKEN_HEADER
from tracegrade_collector.common.settings import Secrets, is_loopback

DEFAULT_URL = "http://127.0.0.1:4318"
Url = Annotated[str, typer.Option(envvar="TRACEGRADE_URL", help="The collector's HTTP address.")]

Token = Literal["READ", "INGEST", "ADMIN"]

_PATIENCE_SECONDS = 120
_CA_VARIABLE = "OTEL_EXPORTER_OTLP_CERTIFICATE"


class CollectorError(TracegradeError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, url: str) -> None:
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise CollectorError(f"--url: {error}") from error
        if base.scheme not in ("http", "https") or not base.host:
            raise CollectorError(f"--url: expected an address such as {DEFAULT_URL}")
        self.url = str(base.copy_with(username=None, password=None)).rstrip("/")
        local = is_loopback(base.host)
        direct: dict[str, httpx.BaseTransport | None] = {f"all://{base.netloc.decode()}": None} if local else {}
        verify = _private_ca() if base.scheme == "https" else None
        timeout = httpx.Timeout(300, connect=5)
        self._http = httpx.Client(base_url=base, timeout=timeout, mounts=direct, verify=verify or True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, **parameters: Any) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self.request("GET", path, params=given).json()

    def sql(self, query: str) -> list[dict[str, Any]]:
        reply = self.request("POST", "/sql", content=query.encode(), params={"default_format": "JSON"})
        rows: list[dict[str, Any]] = reply.json()["data"]
        return rows

    def request(self, method: str, path: str, token: Token = "READ", **options: Any) -> httpx.Response:
        """Waits while the collector asks for a retry. Raises CollectorError for anything but success."""
        options["headers"] = {**options.get("headers", {}), **_credentials(token)}
        deadline = time.monotonic() + (3 if token == "READ" else _PATIENCE_SECONDS)
        while True:
            try:
                response = self._http.request(method, path, **options)
            except httpx.HTTPError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    advice = f"For a private CA, name its PEM file in {_CA_VARIABLE}"
                    raise CollectorError(f"cannot trust {self.url} ({error}). {advice}") from error
                advice = "Start one with 'tracegrade serve', or give --url"
                raise CollectorError(f"no collector answers at {self.url} ({error}). {advice}") from error
            if response.is_success:
                return response
            if response.status_code not in (429, 503) or time.monotonic() > deadline:
                raise CollectorError(_cause(response), response.status_code)
            time.sleep(1)


def _credentials(token: Token) -> dict[str, str]:
    secrets = Secrets.from_environment()
    both = [secrets.read_token, secrets.ingest_token]
    admin = [secrets.admin_token] if secrets.admin_token else both
    first, second, *_ = [*{"READ": both[:1], "INGEST": both[1:], "ADMIN": admin}[token], ""]
    headers = {"Authorization": first and f"Bearer {first}", SECOND_TOKEN_HEADER: second}
    return {name: value for name, value in headers.items() if value}


def _private_ca() -> ssl.SSLContext | None:
    """The one that the OTLP exporters are told to trust, beside the system's."""
    if not (path := os.environ.get(_CA_VARIABLE, "").strip()):
        return None
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(path)
    except OSError as error:
        raise CollectorError(f"{_CA_VARIABLE}: cannot read a PEM certificate from {path}: {error.strerror}") from error
    return context


def _cause(response: httpx.Response) -> str:
    text = response.text.strip()
    if response.headers.get("content-type", "").startswith("text/html"):
        return f"{response.url.netloc.decode()} answered {response.status_code} with a web page. Is it the collector?"
    if response.headers.get("content-type") == "application/x-protobuf":
        from google.rpc.status_pb2 import Status

        text = Status.FromString(response.content).message
    with suppress(ValueError, KeyError, TypeError):
        text = response.json()["detail"]
    if "x-clickhouse-exception-code" in response.headers:
        return " ".join(text.split())[:1000]
    return f"the collector answered {response.status_code}: {' '.join(str(text).split())[:500]}"

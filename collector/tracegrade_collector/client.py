"""How commands talk to a running collector. Needs nothing from the `server` extra."""

import ipaddress
import os
import time
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import httpx
import typer

from tracegrade._errors import TracegradeError

DEFAULT_URL = "http://127.0.0.1:4318"
Url = Annotated[str, typer.Option(envvar="TRACEGRADE_URL", help="The collector's HTTP address.")]

_PATIENCE_SECONDS = 120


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
        local = base.host == "localhost"
        with suppress(ValueError):
            local = ipaddress.ip_address(base.host).is_loopback
        direct: dict[str, httpx.BaseTransport | None] = {f"all://{base.netloc.decode()}": None} if local else {}
        self._http = httpx.Client(base_url=base, timeout=httpx.Timeout(300, connect=5), mounts=direct)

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

    def request(
        self, method: str, path: str, token: Literal["READ", "INGEST"] = "READ", **options: Any
    ) -> httpx.Response:
        """Waits while the collector asks for a retry. Raises CollectorError for anything but success."""
        if secret := os.environ.get(f"TRACEGRADE_{token}_TOKEN", "").strip():
            if not (secret.isascii() and secret.isprintable()):
                raise CollectorError(f"TRACEGRADE_{token}_TOKEN has characters that a header cannot carry")
            options["headers"] = {**options.get("headers", {}), "Authorization": f"Bearer {secret}"}
        deadline = time.monotonic() + (_PATIENCE_SECONDS if token == "INGEST" else 3)
        while True:
            try:
                response = self._http.request(method, path, **options)
            except httpx.HTTPError as error:
                advice = "Start one with 'tracegrade serve', or give --url"
                raise CollectorError(f"no collector answers at {self.url} ({error}). {advice}") from error
            if response.is_success:
                return response
            if response.status_code not in (429, 503) or time.monotonic() > deadline:
                raise CollectorError(_cause(response), response.status_code)
            time.sleep(1)


def _cause(response: httpx.Response) -> str:
    text = response.text.strip()
    if response.headers.get("content-type") == "application/x-protobuf":
        from google.rpc.status_pb2 import Status

        text = Status.FromString(response.content).message
    with suppress(ValueError, KeyError, TypeError):
        text = response.json()["detail"]
    if "x-clickhouse-exception-code" in response.headers:
        return " ".join(text.split())[:1000]
    return f"the collector answered {response.status_code}: {' '.join(str(text).split())[:500]}"

"""How commands talk to a running collector. Needs nothing from the `server` extra."""

import re
import time
from typing import Annotated, Any, Literal, Self

import httpx
import typer

from tracegrade._shared.collector_address import (
    SECOND_TOKEN_HEADER,
    URL_VARIABLE,
    base_url,
    checked_url,
    secret_from_environment,
)
from tracegrade._shared.connection import CA_VARIABLE, connect, reply_text
from tracegrade._shared.errors import TracegradeError

Url = Annotated[str, typer.Option(envvar=URL_VARIABLE, help="The collector's HTTP address.")]

Token = Literal["READ", "INGEST", "REVIEW", "ADMIN"]

_READ_PATIENCE_SECONDS = 3
_LONG_INTEGER = re.compile(r"(?:Nullable\()?U?Int(?:64|128|256)\)?")
_QUERY_ERROR = "x-clickhouse-exception-code"


class CollectorError(TracegradeError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, url: str, *, timeout: float = 300, patience: float = 120, token: str | None = None) -> None:
        """`patience` is how many seconds a write is tried again while the collector is too busy for it.

        `token` is used in place of those in the environment.
        """
        try:
            base = httpx.URL(base_url(checked_url(url)))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise CollectorError(f"the collector's address: {error}") from error
        self._patience, self._token = patience, token
        self.url = str(base.copy_with(username=None, password=None)).rstrip("/")
        self._http = connect(base, httpx.Timeout(timeout, connect=5))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **parameters: Any) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self.request("GET", path, params=given).json()

    def sql(self, query: str, /, **parameters: object) -> list[dict[str, Any]]:
        values = {f"param_{name}": str(value) for name, value in parameters.items()}
        reply = self.request("POST", "/sql", content=query.encode(), params={"default_format": "JSON", **values})
        if reply.headers.get("x-clickhouse-format") != "JSON":
            raise CollectorError("leave FORMAT out of the query: the rows are returned as values")
        result = reply.json()
        rows: list[dict[str, Any]] = result["data"]
        for name in (column["name"] for column in result["meta"] if _LONG_INTEGER.fullmatch(column["type"])):
            for row in rows:  # older servers write them as text
                row[name] = row[name] and int(row[name])
        return rows

    def request(self, method: str, path: str, token: Token = "READ", **options: Any) -> httpx.Response:
        """As `send`, but anything other than success is a CollectorError."""
        response = self.send(method, path, token, **options)
        if response.is_success:
            return response
        cause, variable = _cause(response), f"TRACEGRADE_{'INGEST' if token == 'REVIEW' else token}_TOKEN"
        lacks_token = response.status_code == 401 or (response.status_code == 403 and "token" not in cause)
        if lacks_token and "TRACEGRADE_" not in cause and _QUERY_ERROR not in response.headers:
            cause = f"{cause.rstrip('.')}. Set {variable}."
        raise CollectorError(cause, response.status_code)

    def send(self, method: str, path: str, token: Token = "READ", **options: Any) -> httpx.Response:
        """Waits while the collector asks for a retry. Raises CollectorError if nothing answers."""
        options["headers"] = httpx.Headers(options.get("headers"))
        options["headers"].update({"Authorization": f"Bearer {self._token}"} if self._token else _credentials(token))
        deadline = time.monotonic() + (_READ_PATIENCE_SECONDS if token == "READ" else self._patience)
        while True:
            try:
                response = self._http.request(method, path, **options)
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    advice = f"For a private CA, name its PEM file in {CA_VARIABLE}"
                    raise CollectorError(f"cannot trust {self.url} ({error}). {advice}") from error
                advice = "Start one with 'tracegrade serve', or give --url"
                if self._http.base_url.port == 4317:
                    advice = "Port 4317 is for gRPC; HTTP is on 4318"
                raise CollectorError(f"no collector answers at {self.url} ({error}). {advice}") from error
            if response.status_code not in (429, 503) or time.monotonic() > deadline:
                return response
            time.sleep(1)


def _credentials(token: Token) -> dict[str, str]:
    if token == "REVIEW":  # it has no variable of its own
        return _credentials("ADMIN")
    first, second = secret_from_environment(f"TRACEGRADE_{token}_TOKEN"), ""
    if token == "ADMIN" and not first:  # a collector with no admin token asks for both of the others
        first, second = (secret_from_environment(f"TRACEGRADE_{name}_TOKEN") for name in ("READ", "INGEST"))
    elif not first:  # a named admin token has every right
        first = secret_from_environment("TRACEGRADE_ADMIN_TOKEN")
    headers = {"Authorization": first and f"Bearer {first}", SECOND_TOKEN_HEADER: second}
    return {name: value for name, value in headers.items() if value}


def _cause(response: httpx.Response) -> str:
    if response.headers.get("content-type", "").startswith("text/html"):
        return f"{response.url.netloc.decode()} answered {response.status_code} with a web page. Is it the collector?"
    if _QUERY_ERROR in response.headers:
        return reply_text(response)[:1000]
    return f"the collector answered {response.status_code}: {reply_text(response)[:500]}"

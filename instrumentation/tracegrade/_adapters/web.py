"""Incoming FastAPI and Flask requests: one span each, under the caller's `traceparent` and with its baggage."""

import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from opentelemetry import propagate
from opentelemetry.trace import SpanKind, StatusCode, get_current_span

from tracegrade._adapters.patching import trace_methods
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.operations import Arguments, Keywords, Operation, traced
from tracegrade._tracing.tracer import tracer


class _Request(Operation):
    def __init__(self, method: str, path: str, headers: Mapping[str, str]) -> None:
        parent = propagate.extract(headers)
        attributes = {"http.request.method": method, "url.path": policy.text(path)}
        super().__init__(tracer().start_span(method, parent, SpanKind.SERVER, attributes), parent)

    def yielded(self, item: object) -> None:
        pass


def fastapi(module: ModuleType) -> None:
    # Newer versions trace requests by themselves, as soon as there is a tracer provider.
    if "fastapi.telemetry" not in sys.modules:
        trace_methods(module.FastAPI, ["__call__"], _begin_asgi)


def flask(module: ModuleType) -> None:
    wsgi_app = module.Flask.wsgi_app

    @functools.wraps(wsgi_app)
    def traced_app(app: object, environ: dict[str, Any], start_response: Any) -> Any:
        request = None
        with suppress_internal_errors:
            if not _is_in_request():
                headers = {key[5:].lower().replace("_", "-"): environ[key] for key in environ if key[:5] == "HTTP_"}
                request = _Request(environ["REQUEST_METHOD"], environ.get("PATH_INFO", ""), headers)
        if request is None:
            return wsgi_app(app, environ, start_response)
        is_streamed = True

        def respond(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            nonlocal is_streamed
            with suppress_internal_errors:
                is_streamed = not any(name.lower() == "content-length" for name, _ in headers)
                request.span.set_attribute("http.response.status_code", int(status[:3]))
                if status.startswith("5"):
                    request.span.set_status(StatusCode.ERROR, status)
            return start_response(status, headers, *rest)

        def handle() -> Any:
            body = wsgi_app(app, environ, respond)
            # A streamed body does its work after the view has returned.
            return _chunks(body) if is_streamed else body

        return traced(handle, lambda *_: request)()

    module.Flask.wsgi_app = traced_app


def _chunks(body: Iterable[bytes]) -> Iterator[bytes]:
    try:
        for chunk in body:  # noqa: UP028 (`yield from` would close the body a second time)
            yield chunk
    finally:
        if hasattr(body, "close"):
            body.close()


def _begin_asgi(args: Arguments, kwargs: Keywords) -> _Request | None:
    scope = args[1]
    if scope["type"] != "http" or _is_in_request():
        return None
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    return _Request(scope["method"], scope["path"], headers)


def _is_in_request() -> bool:
    span = get_current_span()
    return span.is_recording() and getattr(span, "kind", None) is SpanKind.SERVER

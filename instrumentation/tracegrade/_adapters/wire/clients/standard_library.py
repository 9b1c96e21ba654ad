"""`urllib.request`, and the standard library's response class, which urllib3 reads from too."""

import copy
import functools
import http.client
import io
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from tracegrade._adapters.wire import door
from tracegrade._shared.model_requests import ModelRequest

READ_BYTES = 2**16


def install(module: ModuleType) -> None:
    do_open = module.AbstractHTTPHandler.do_open

    @functools.wraps(do_open)
    def open_through_door(handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        def transmit(changed: ModelRequest | None) -> door.Response:
            sent = do_open(handler, http_class, _outgoing(req, changed), **options)
            return door.Response(sent.status, sent.headers, _chunks(sent), sent.close, sent)

        exchange = _admit(req)
        if not (response := exchange and exchange.send(transmit)):
            return do_open(handler, http_class, req, **options)
        delivered: Any = as_http_response(response)
        delivered.url, delivered.code, delivered.msg = req.full_url, delivered.status, delivered.reason
        return delivered

    module.AbstractHTTPHandler.do_open = open_through_door


def as_http_response(response: door.Response) -> http.client.HTTPResponse:
    """One that reads the relay as a chunked body, so that every way of reading it gives each piece as it comes."""
    socket: Any = SimpleNamespace(makefile=lambda mode: io.BufferedReader(_ChunkedBody(response)))
    result = http.client.HTTPResponse(socket, method="POST")
    result.status = response.status
    result.reason = getattr(response.original, "reason", None) or http.client.responses.get(response.status, "")
    result.version, result.chunked, result.chunk_left, result.length, result.will_close = 11, True, None, None, True
    result.headers = result.msg = http.client.HTTPMessage()
    for name, value in response.headers.items():
        if name.lower() not in response.stale_headers:
            result.headers[name] = value
    return result


class _ChunkedBody(io.RawIOBase):
    def __init__(self, response: door.Response) -> None:
        self._response = response
        self._unread = memoryview(b"")
        self._has_ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread and not self._has_ended:
            chunk = next(self._response.relay, b"")
            self._has_ended = not chunk
            self._unread = memoryview(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            self._response.relay.close()
            self._response.close()
        super().close()


def _admit(request: Any) -> door.HttpExchange | None:
    if request.data is None:
        return None
    address, method = urlsplit(request.full_url), request.get_method()
    if not door.is_candidate(method, address.hostname or "", address.path):
        return None
    return door.admit("urllib", method, request.full_url, dict(request.header_items()), request.data)


def _outgoing(request: Any, changed: ModelRequest | None) -> Any:
    if changed is None:
        return request
    outgoing = copy.copy(request)
    outgoing.headers, outgoing.unredirected_hdrs = dict(request.headers), dict(request.unredirected_hdrs)
    outgoing.data = changed.body  # which takes the old length off
    # Behind a proxy the selector is the whole URL.
    outgoing.selector = request.selector.replace(urlsplit(request.full_url).path, urlsplit(changed.url).path, 1)
    return outgoing


def _chunks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    while chunk := response.read1(READ_BYTES):
        yield chunk
    if response.length:
        raise http.client.IncompleteRead(b"", response.length)

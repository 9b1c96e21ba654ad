"""httpx and httpx2, which most providers' SDKs send through."""

import functools
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from types import ModuleType
from typing import Any

from tracegrade._adapters.wire import door
from tracegrade._shared.model_requests import ModelRequest

_patched: set[type] = set()


def install(module: ModuleType) -> None:
    if module.Client in _patched:  # a program can make one of the two names stand for the other
        return
    _patched.add(module.Client)
    send, send_async = module.Client.send, module.AsyncClient.send
    body_type = type("RelayedStream", (_Body, module.SyncByteStream, module.AsyncByteStream), {})

    def outgoing(request: Any, changed: ModelRequest | None) -> Any:
        if changed is None:
            return request
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        url = door.with_query_of(str(request.url), changed.url)
        return module.Request(request.method, url, headers=headers, content=changed.body, extensions=request.extensions)

    def deliver(request: Any, response: door.Response) -> Any:
        original = response.original
        if original is None:
            body = body_type(response, None)
            original = module.Response(response.status, headers=response.headers, stream=body, request=request)
            original.elapsed = timedelta()
        elif not response.is_decoded:
            original.stream = body_type(response, original.stream)
        elif response.stale_headers:
            original._content = b"".join(response.relay)
        for name in response.stale_headers:
            original.headers.pop(name, None)
        return original

    @functools.wraps(send)
    def send_through_door(client: Any, request: Any, **options: Any) -> Any:
        def transmit(changed: ModelRequest | None) -> door.Response:
            sent = send(client, outgoing(request, changed), **{**options, "stream": True})
            return _neutral(sent, sent.close)

        exchange = _admit(request)
        if not (response := exchange and exchange.send(transmit)):
            return send(client, request, **options)
        delivered = deliver(request, response)
        try:
            if not options.get("stream"):
                delivered.read()
        except BaseException:
            delivered.close()
            raise
        return delivered

    @functools.wraps(send_async)
    async def send_through_door_async(client: Any, request: Any, **options: Any) -> Any:
        async def transmit(changed: ModelRequest | None) -> door.Response:
            sent = await send_async(client, outgoing(request, changed), **{**options, "stream": True})
            return _neutral(sent, sent.aclose)

        exchange = _admit(request)
        if not (response := exchange and await exchange.send_async(transmit)):
            return await send_async(client, request, **options)
        delivered = deliver(request, response)
        try:
            if not options.get("stream"):
                await delivered.aread()
        except BaseException:
            await delivered.aclose()
            raise
        return delivered

    module.Client.send, module.AsyncClient.send = send_through_door, send_through_door_async


def _admit(request: Any) -> door.HttpExchange | None:
    url = request.url
    if not door.is_candidate(request.method, url.raw_host.decode(), url.path):
        return None
    return door.admit("httpx", request.method, str(url), request.headers, getattr(request, "_content", None))


def _neutral(response: Any, close: Any) -> door.Response:
    """An event hook or a mock transport may have read the body already."""
    is_read = hasattr(response, "_content")
    body = [response.content] if is_read else response.stream
    return door.Response(response.status_code, response.headers, body, close, response, is_decoded=is_read)


class _Body:
    def __init__(self, response: door.Response, stream: Any) -> None:
        self._relay, self._stream = response.relay, stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        return self._relay

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._relay

    def close(self) -> None:
        self._relay.close()
        if self._stream:
            self._stream.close()

    async def aclose(self) -> None:
        self._relay.close()
        if self._stream:
            await self._stream.aclose()

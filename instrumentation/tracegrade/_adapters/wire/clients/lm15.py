"""lm15's transport, which speaks HTTP over its own sockets. DSPy carries a copy."""

import dataclasses
import functools
import http.client
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from tracegrade._adapters.wire import door
from tracegrade._shared.model_requests import ModelRequest


def install(module: ModuleType) -> None:
    stream, stream_async = module.StdlibTransport.stream, module.StdlibAsyncTransport._do_stream

    @functools.wraps(stream)
    def stream_through_door(transport: Any, request: Any) -> Any:
        def transmit(changed: ModelRequest | None) -> door.Response:
            sent = stream(transport, _outgoing(request, changed))
            return door.Response(sent.status, dict(sent.headers), sent, sent.close, sent, is_decoded=True)

        def release(body_consumed: bool) -> None:
            response.relay.close()
            response.close()

        exchange = _admit(request)
        if not (answered := exchange and exchange.send(transmit)):
            return stream(transport, request)
        response = answered
        return module.TransportResponse(**_fields(response), release=release)

    @functools.wraps(stream_async)
    async def stream_through_door_async(transport: Any, request: Any) -> Any:
        async def transmit(changed: ModelRequest | None) -> door.Response:
            sent = await stream_async(transport, _outgoing(request, changed))
            return door.Response(sent.status, dict(sent.headers), sent, sent.aclose, sent, is_decoded=True)

        async def release(body_consumed: bool) -> None:
            response.relay.close()
            if response.original:
                await response.original.aclose()

        exchange = _admit(request)
        if not (answered := exchange and await exchange.send_async(transmit)):
            return await stream_async(transport, request)
        response = answered
        return module.AsyncTransportResponse(**_fields(response), release=release)

    module.StdlibTransport.stream = stream_through_door
    module.StdlibAsyncTransport._do_stream = stream_through_door_async


def _admit(request: Any) -> door.HttpExchange | None:
    address = urlsplit(request.url)
    if not door.is_candidate(request.method, address.hostname or "", address.path):
        return None
    return door.admit("lm15", request.method, request.url, dict(request.headers), request.body)


def _outgoing(request: Any, changed: ModelRequest | None) -> Any:
    if changed is None:
        return request
    headers = [(name, value) for name, value in request.headers if name.lower() != "content-length"]
    url = door.with_query_of(request.url, changed.url)
    return dataclasses.replace(request, url=url, headers=headers, body=changed.body)


def _fields(response: door.Response) -> dict[str, Any]:
    headers = response.original.headers if response.original else response.headers.items()
    return {
        "status": response.status,
        "reason": getattr(response.original, "reason", None) or http.client.responses.get(response.status, ""),
        "headers": [(name, value) for name, value in headers if name.lower() not in response.stale_headers],
        "http_version": "HTTP/1.1",
        "chunks": response.relay,
    }

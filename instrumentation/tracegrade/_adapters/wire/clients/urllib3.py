"""urllib3, which requests and botocore send through."""

import functools
import inspect
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from tracegrade._adapters.wire import door
from tracegrade._adapters.wire.clients.standard_library import READ_BYTES, as_http_response
from tracegrade._shared.model_requests import ModelRequest


def install(module: ModuleType) -> None:
    urlopen = module.HTTPConnectionPool.urlopen
    later_parameters = list(inspect.signature(urlopen).parameters)[3:]

    @functools.wraps(urlopen)
    def open_through_door(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        if url.startswith("/"):
            host, path = pool.host, url.partition("?")[0]
        else:  # for a proxy
            host, path = urlsplit(url).hostname or "", urlsplit(url).path
        if door.is_candidate(method, host, path):
            options = {**dict(zip(later_parameters, args, strict=False)), **kwargs}
            if (delivered := _through_door(urlopen, pool, method, url, options)) is not None:
                return delivered
        return urlopen(pool, method, url, *args, **kwargs)

    module.HTTPConnectionPool.urlopen = open_through_door


def _through_door(urlopen: Any, pool: Any, method: str, url: str, options: dict[str, Any]) -> Any:
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, {"http": 80, "https": 443}.get(pool.scheme)) else f":{pool.port}"
    origin = f"{pool.scheme}://{host}{port}" if url.startswith("/") else ""
    headers = options.get("headers") or pool.headers

    def transmit(changed: ModelRequest | None) -> door.Response:
        target, unread = url, {**options, "preload_content": False, "decode_content": False, "release_conn": False}
        if changed:
            target = door.with_query_of(origin + url, changed.url).removeprefix(origin)
            kept = {name: value for name, value in headers.items() if name.lower() != "content-length"}
            unread |= {"body": changed.body, "headers": kept}
        sent = urlopen(pool, method, target, **unread)

        def close() -> None:
            sent.close()
            sent.release_conn()

        return door.Response(sent.status, sent.headers, _chunks(sent), close, sent)

    exchange = door.admit("urllib3", method, origin + url, headers, options.get("body"))
    response = exchange and exchange.send(transmit)
    return _deliver(response, url, options) if response else None


def _chunks(response: Any) -> Iterable[bytes]:
    """Each as it arrives. Before urllib3 2.2, a stream that is not chunked can only be read so byte by byte."""
    if hasattr(response, "read1") and not response.chunked:
        return iter(lambda: response.read1(READ_BYTES, decode_content=False) or b"", b"")
    size = READ_BYTES if response.chunked or response.length_remaining else 1
    chunks: Iterable[bytes] = response.stream(size, decode_content=False)
    return chunks


def _deliver(response: door.Response, url: str, options: dict[str, Any]) -> Any:
    body = as_http_response(response)
    delivered = import_module("urllib3").HTTPResponse(
        body,
        headers=body.headers.items(),
        status=body.status,
        version=body.version,
        reason=body.reason,
        preload_content=False,
        decode_content=options.get("decode_content", True),
        original_response=body,
        retries=getattr(response.original, "retries", None),
        enforce_content_length=False,  # the provider's response has that checked
        request_url=options.get("request_url", url),
    )
    delivered.chunked = True
    if options.get("preload_content", True):
        delivered.read(cache_content=True)
    return delivered

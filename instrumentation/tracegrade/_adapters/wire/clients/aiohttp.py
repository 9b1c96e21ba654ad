"""aiohttp, which Google's SDK, LiteLLM and aiobotocore use for async calls."""

import asyncio
import functools
import http.client
import inspect
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from tracegrade._adapters.wire import door
from tracegrade._adapters.wire.relay import Relay
from tracegrade._shared.model_requests import ModelRequest
from tracegrade._tracing.error_guard import note_fault

_BUFFER_BYTES = 2**16


def install(module: ModuleType) -> None:
    request = module.ClientSession._request
    content_type = type("RelayedReader", (_Content, module.StreamReader), {})

    @functools.wraps(request)
    async def request_through_door(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        async def transmit(changed: ModelRequest | None) -> door.Response:
            target, outgoing = (str_or_url, options) if changed is None else _outgoing(url, options, changed)
            sent = await request(session, method, target, **outgoing)
            decodes = options.get("auto_decompress")
            is_decoded = session.auto_decompress if decodes is None else decodes
            # A middleware or a tracer may have read the body already.
            body = sent.content.iter_any() if sent._body is None else [sent._body]
            return door.Response(sent.status, sent.headers, body, sent.release, sent, is_decoded)

        url, exchange = _admit(session, method.upper(), str_or_url, options)
        if not (response := exchange and await exchange.send_async(transmit)):
            return await request(session, method, str_or_url, **options)
        delivered = response.original or _new_response(module, session, method, url, response)
        buffer_bytes = getattr(delivered.content, "_low_water", _BUFFER_BYTES)
        delivered.content, delivered._body = content_type(response.relay, buffer_bytes), None
        if response.stale_headers:
            delivered._headers = _headers(delivered.headers, without=response.stale_headers)
            delivered._cache.pop("headers", None)
        check = session.raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
        if response.original is None and check is True:
            delivered.raise_for_status()
        return delivered

    module.ClientSession._request = request_through_door


def _admit(session: Any, method: str, target: Any, options: dict[str, Any]) -> tuple[Any, door.HttpExchange | None]:
    try:
        url = session._build_url(target)
    except (ValueError, TypeError, AssertionError):  # aiohttp has its own error for this
        return None, None
    if not door.is_candidate(method, url.raw_host or "", url.raw_path):
        return url, None
    try:
        data = options.get("data")
        body = session.json_serialize(options["json"]) if options.get("json") is not None else data
        headers = {**session.headers, **dict(options.get("headers") or {})}
    except Exception as fault:
        note_fault(fault)
        return url, None
    return url, door.admit("aiohttp", method, str(url), headers, getattr(body, "_value", body))


def _outgoing(url: Any, options: dict[str, Any], changed: ModelRequest) -> tuple[Any, dict[str, Any]]:
    headers = _headers(options.get("headers") or {}, without=("content-length",)).copy()
    headers.setdefault("Content-Type", "application/json")
    target = type(url)(door.with_query_of(str(url), changed.url), encoded=True)
    return target, {**options, "json": None, "data": changed.body, "headers": headers}


def _headers(headers: Any, without: tuple[str, ...] = ()) -> Any:
    multidict = import_module("multidict")
    kept = [(name, value) for name, value in multidict.CIMultiDict(headers).items() if name.lower() not in without]
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(kept))


def _new_response(module: ModuleType, session: Any, method: str, url: Any, response: door.Response) -> Any:
    """For a request that was never sent. What the constructor takes changes with aiohttp's version."""
    known = {
        "method": method,
        "url": url,
        "request_info": module.RequestInfo(url, method, _headers({}), url),
        "traces": [],
        "loop": asyncio.get_running_loop(),
        "session": session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    made = module.ClientResponse(
        **{name: known.get(name) for name in inspect.signature(module.ClientResponse).parameters}
    )
    made.status, made.reason = response.status, http.client.responses.get(response.status, "")
    made.version, made._headers = module.HttpVersion11, _headers(response.headers)
    made._raw_headers = tuple((name.encode(), value.encode()) for name, value in response.headers.items())
    return made


class _NoFlowControl:
    """The reader below ours has the connection, and pauses it."""

    connected = True
    _reading_paused = False

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, **_: object) -> None:
        pass


class _Content:
    """Mixed into aiohttp's reader, it fills that from the relay whenever the reader would wait for the network."""

    def __init__(self, relay: Relay, limit: int) -> None:
        super().__init__(_NoFlowControl(), limit, loop=asyncio.get_running_loop())  # type: ignore[call-arg]
        self._relay = relay

    async def _wait(self, func_name: str) -> None:
        if chunk := await anext(self._relay, b""):
            self.feed_data(chunk)  # type: ignore[attr-defined]
        else:
            self.feed_eof()  # type: ignore[attr-defined]

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """How the response tells its reader that it was closed."""
        self._relay.close()
        super().set_exception(*args, **kwargs)  # type: ignore[misc]

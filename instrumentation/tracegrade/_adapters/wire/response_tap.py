"""Reads an HTTP response's body as the SDK does, without holding it up."""

import functools
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from tracegrade._adapters.wire.call import WireCall
from tracegrade._shared.server_sent_events import Event, EventParser
from tracegrade._shared.values import parsed
from tracegrade._tracing.error_guard import suppress_internal_errors


def watch(call: WireCall, response: Any, hide_usage: bool) -> None:
    """`hide_usage` drops the usage-only chunk, which the caller did not ask for and may not expect."""
    if "iter_bytes" in vars(response):
        return
    tap = _Tap(call, "event-stream" in response.headers.get("content-type", ""), hide_usage)
    if hasattr(response, "_content"):
        passed = tap.feed(response.content) + tap.drain()
        if tap.hide_usage:
            response._content = passed
        return
    iter_bytes, aiter_bytes, close, aclose = response.iter_bytes, response.aiter_bytes, response.close, response.aclose

    def tapped(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        with tap.reading():
            for chunk in iter_bytes(*args, **kwargs):
                with tap.handing_over(chunk) as passed:
                    if passed:
                        yield passed
            if rest := tap.drain():
                yield rest

    async def tapped_async(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        with tap.reading():
            async for chunk in aiter_bytes(*args, **kwargs):
                with tap.handing_over(chunk) as passed:
                    if passed:
                        yield passed
            if rest := tap.drain():
                yield rest

    def closing(original: Any) -> Any:
        tap.closed()
        return original()

    response.iter_bytes, response.aiter_bytes = tapped, tapped_async
    response.close, response.aclose = functools.partial(closing, close), functools.partial(closing, aclose)
    weakref.finalize(response, call.end, dropped=True)
    call.is_streaming = True


class _Tap:
    def __init__(self, call: WireCall, is_events: bool, hide_usage: bool) -> None:
        self._call = call
        self._events = EventParser() if is_events else None
        self.hide_usage = hide_usage and is_events
        self._body = bytearray()
        self._is_waiting_for_bytes = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._is_waiting_for_bytes = True
        try:
            yield
        except BaseException as error:
            self._call.end(error, dropped=isinstance(error, GeneratorExit))
            raise
        self._call.end()

    @contextmanager
    def handing_over(self, chunk: bytes) -> Iterator[bytes]:
        self._is_waiting_for_bytes = False
        yield self.feed(chunk)
        self._is_waiting_for_bytes = True

    def closed(self) -> None:
        # A response closes itself before it gives up its last bytes or its error.
        if not self._is_waiting_for_bytes:
            self._call.end()

    def feed(self, chunk: bytes) -> bytes:
        """The bytes to pass on now."""
        if self._events is None:
            self._body += chunk
            return chunk
        passed = b"".join(map(self._read_event, self._events.feed(chunk)))
        return passed if self.hide_usage else chunk

    def drain(self) -> bytes:
        if self._events is not None:
            rest = b"".join(map(self._read_event, self._events.finish()))
            return rest if self.hide_usage else b""
        body, self._body = self._body, bytearray()
        with suppress_internal_errors:
            if isinstance(document := parsed(body.decode(errors="replace")), dict):
                self._call.api.read(document)
        return b""

    def _read_event(self, event: Event) -> bytes:
        with suppress_internal_errors:
            if isinstance(document := parsed(event.data), dict):
                self._call.chunk(document)
                if document.get("usage") and not document.get("choices"):
                    return b""
        return event.raw

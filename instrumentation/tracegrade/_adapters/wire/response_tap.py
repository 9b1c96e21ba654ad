"""Reads an HTTP response's body as the SDK does, without holding it up."""

import functools
import re
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from tracegrade._adapters.wire.call import WireCall
from tracegrade._shared.values import parsed
from tracegrade._tracing.error_guard import suppress_internal_errors

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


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
        self._is_events = is_events
        self.hide_usage = hide_usage and is_events
        self._pending = bytearray()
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
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        passed = []
        while self._is_events and (end := _EVENT_END.search(self._pending, searched)):
            passed.append(self._event(bytes(self._pending[: end.end()])))
            del self._pending[: end.end()]
            searched = 0
        return b"".join(passed) if self.hide_usage else chunk

    def drain(self) -> bytes:
        rest = bytes(self._pending)
        self._pending.clear()
        if self._is_events:
            rest = self._event(rest)
        else:
            with suppress_internal_errors:
                if isinstance(document := parsed(rest.decode(errors="replace")), dict):
                    self._call.api.read(document)
        return rest if self.hide_usage else b""

    def _event(self, raw: bytes) -> bytes:
        with suppress_internal_errors:
            data = b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
            if isinstance(event := parsed(data.decode(errors="replace")), dict):
                self._call.chunk(event)
                if event.get("usage") and not event.get("choices"):
                    return b""
        return raw

"""A response's body on its way from the HTTP client to the agent."""

import weakref
from asyncio import CancelledError
from collections import deque
from collections.abc import AsyncIterable, Iterable
from typing import Any

from tracegrade._adapters.wire.reply_reader import ReplyReader


class Relay:
    """Hands each chunk on as it comes, and takes the next only when asked. It is as sync or async as its source.

    It is no generator, since one of those could not be read on after a time-out or a cancelled read.
    """

    def __init__(self, source: Iterable[bytes] | AsyncIterable[bytes], reader: ReplyReader) -> None:
        self._body = source
        self._source: Any = None
        self._reader = reader
        self._ready: deque[bytes] = deque()
        self._held_error: Exception | None = None
        self._cancellation: CancelledError | None = None
        self._is_exhausted = False
        weakref.finalize(self, reader.drop).atexit = False

    def __iter__(self) -> "Relay":
        return self

    def __aiter__(self) -> "Relay":
        return self

    def __next__(self) -> bytes:
        while not (self._ready or self._is_exhausted):
            self._pull()
        return self._hand_over(StopIteration)

    async def __anext__(self) -> bytes:
        while not (self._ready or self._is_exhausted):
            await self._pull_async()
        return self._hand_over(StopAsyncIteration)

    def hold(self) -> None:
        """Read all of it now. If it breaks, the agent learns that where it would have: after the chunks before."""
        try:
            while not self._is_exhausted:
                self._pull()
        except Exception as error:
            self._held_error, self._is_exhausted = error, True

    async def hold_async(self) -> None:
        try:
            while not self._is_exhausted:
                await self._pull_async()
        except Exception as error:
            self._held_error, self._is_exhausted = error, True

    def close(self) -> None:
        """The agent wants no more of it."""
        self._reader.end(self._cancellation)

    def _pull(self) -> None:
        try:
            self._source = self._source or iter(self._body)  # type: ignore[arg-type]
            chunk = next(self._source, None)
        except BaseException as error:
            self._reader.end(error)
            raise
        self._take(chunk)

    async def _pull_async(self) -> None:
        if isinstance(self._body, list | tuple):
            return self._pull()
        try:
            self._source = self._source or aiter(self._body)  # type: ignore[arg-type]
            self._cancellation = None
            chunk = await anext(self._source, None)
        except CancelledError as cancellation:
            # The agent may read on after its own time-out. The call has failed only if the agent closes it.
            self._cancellation = CancelledError(*cancellation.args)
            raise
        except BaseException as error:
            self._reader.end(error)
            raise
        self._take(chunk)

    def _take(self, chunk: bytes | None) -> None:
        self._is_exhausted = chunk is None
        if passed := self._reader.finish() if chunk is None else self._reader.feed(chunk):
            self._ready.append(passed)

    def _hand_over(self, stop: type[Exception]) -> bytes:
        if self._ready:
            return self._ready.popleft()
        raise self._held_error or stop

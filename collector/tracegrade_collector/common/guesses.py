"""Slows down an address that keeps offering wrong tokens. A right token never comes here, so none is locked out."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tracegrade_collector.common.principals import Throttled

FREE_GUESSES = 5
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
_FORGET_SECONDS = 600
_COUNTED_GUESSES, _ADDRESSES = 16, 10_000
WAITING_AN_ADDRESS, _WAITING = 4, 64  # each holds a connection, though no thread


class Guesses:
    """Runs on one event loop."""

    def __init__(self) -> None:
        self._seen: OrderedDict[str, tuple[float, set[int]]] = OrderedDict()
        self._waiting: Counter[str] = Counter()

    def pause_for(self, address: str, guess: str) -> float:
        """The same wrong token again is no new guess: it is an agent with an old setting."""
        now = time.monotonic()
        last, guesses = self._seen.pop(address, (now, set()))
        guesses = guesses if now - last < _FORGET_SECONDS else set()
        self._seen[address] = now, guesses
        if len(self._seen) > _ADDRESSES:
            self._seen.popitem(last=False)
        if hash(guess) in guesses:
            return 0
        beyond = len(guesses) - FREE_GUESSES
        if len(guesses) < _COUNTED_GUESSES:
            guesses.add(hash(guess))
        return 0 if beyond < 0 else min(FIRST_PAUSE * 2.0**beyond, LONGEST_PAUSE)

    async def slow_down(self, address: str, guess: str) -> None:
        """Raises Throttled where too many wait already."""
        if pause := self.pause_for(address, guess):
            async with self.waiting(address):
                await asyncio.sleep(pause)

    @asynccontextmanager
    async def waiting(self, address: str) -> AsyncIterator[None]:
        if self._waiting[address] >= WAITING_AN_ADDRESS or self._waiting.total() >= _WAITING:
            raise Throttled("too many unknown tokens have come from this address; try again later")
        self._waiting[address] += 1
        try:
            yield
        finally:
            self._waiting -= Counter([address])

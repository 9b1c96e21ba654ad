"""Arrival stamps: the order that the scoring loop follows."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stamps:
    """Milliseconds. No stamp is ever at or below a horizon that was given out, even if the clock goes back."""

    def __init__(self, clock: Callable[[], float], latest: int, visibility_ms: int) -> None:
        self.visibility_ms = visibility_ms
        self._clock = clock
        self._latest = latest
        self._open: set[int] = set()
        self._lock = threading.Lock()

    def now(self) -> int:
        return int(self._clock() * 1000)

    @contextmanager
    def insert(self) -> Iterator[int]:
        with self._lock:
            stamp = self._latest = max(self._latest + 1, self.now())
            self._open.add(stamp)
        try:
            yield stamp
        finally:
            with self._lock:
                self._open.remove(stamp)

    def horizon(self) -> int:
        """A watermark: every row with this stamp or an earlier one is already visible."""
        with self._lock:
            self._latest = max(self._latest, self.now())
            return min(self._open, default=self._latest + 1) - 1 - self.visibility_ms

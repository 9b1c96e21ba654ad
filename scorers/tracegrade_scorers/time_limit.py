"""Runs code that may never return. Daemon threads, unlike an executor's, let the process exit anyway."""

import contextvars
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[contextvars.Context, Callable[[], Any], SimpleQueue[tuple[Any, BaseException | None]]]


class TimedOut(Exception):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"no answer within {seconds:g} s")


class TimeLimiter:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[_Job | None]] = []

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """In a copy of the caller's context. A thread that overruns is left behind."""
        try:
            jobs = self._idle.pop()
        except IndexError:
            jobs = SimpleQueue()
            threading.Thread(target=_serve, args=(jobs,), name="tracegrade-agent", daemon=True).start()
        outcome: SimpleQueue[tuple[T, BaseException | None]] = SimpleQueue()
        jobs.put((contextvars.copy_context(), function, outcome))
        try:
            result, error = outcome.get(timeout=seconds)
        except Empty:
            jobs.put(None)
            raise TimedOut(seconds) from None
        self._idle.append(jobs)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    while job := jobs.get():
        context, function, outcome = job
        try:
            outcome.put((context.run(function), None))
        except BaseException as error:
            outcome.put((None, error))

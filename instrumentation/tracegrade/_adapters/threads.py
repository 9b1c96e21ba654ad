"""Carries the whole OpenTelemetry context into threads and thread pools."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any

from opentelemetry.context import attach, detach, get_current

from tracegrade._tracing import implicit_runs

POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def install() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_context(thread: Any) -> None:
        if get_current() or implicit_runs.latest.get():
            thread.run = _carried(thread.run)
        start(thread)

    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]
    # Always, even with nothing to carry: a pool's thread holds the context of whoever caused it to start.
    carry_first_argument(ThreadPoolExecutor, "submit", lambda pool, function: _carried(function))
    for method in POOL_METHODS:
        carry_first_argument(ThreadPool, method, lambda pool, function: _carried(function))


def carry_first_argument(
    pool_type: type, method: str, carry: Callable[[object, Callable[..., Any]], Callable[..., Any]]
) -> None:
    original = getattr(pool_type, method)

    @functools.wraps(original)
    def submit(pool: object, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (carry(pool, args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = carry(pool, kwargs["func"])
        return original(pool, *args, **kwargs)

    setattr(pool_type, method, submit)


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    context, implicit_run = get_current(), implicit_runs.latest.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        token = attach(context)
        implicit_runs.latest.set(implicit_run)
        try:
            return function(*args, **kwargs)
        finally:
            detach(token)

    return run

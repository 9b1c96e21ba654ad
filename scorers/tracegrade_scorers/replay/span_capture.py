"""Instruments this process, and keeps its spans in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opentelemetry.sdk.trace import ReadableSpan

import tracegrade
from tracegrade._shared.interception import KEEP_IN_PROCESS, span_listeners


@contextmanager
def capturing_spans(on_end: Callable[[ReadableSpan], None]) -> Iterator[None]:
    """Inside the block every ended span goes to `on_end`, and none is exported."""
    span_listeners.append(on_end)
    try:
        tracegrade.init(endpoint=KEEP_IN_PROCESS)
        yield
    finally:
        span_listeners.remove(on_end)

"""Keeps a replayed run whole across `multiprocessing` and `ProcessPoolExecutor`, under any start method.

Each task takes its run's context with it. In the worker, the doors then ask the replay over HTTP, and spans go to it.
Outside a replay, what a program hands to its workers is left as it is.
"""

import functools
import multiprocessing.pool
import multiprocessing.process
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, attach, detach
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tracegrade._adapters.patching import when_imported
from tracegrade._adapters.threads import POOL_METHODS, carry_first_argument
from tracegrade._export import provider
from tracegrade._shared import interception
from tracegrade._shared.collector_address import PROTOBUF
from tracegrade._shared.interception import host, is_replaying, span_listeners
from tracegrade._shared.tool_functions import wrap_named_functions

_PROPAGATOR = CompositePropagator([TraceContextTextMapPropagator(), W3CBaggagePropagator()])
_FLUSH_MILLISECONDS = 5000


@dataclass
class _Task:
    """A function that can be pickled together with the run that it belongs to."""

    init: Callable[..., None]
    function: Callable[..., Any]
    host_url: str | None
    headers: dict[str, str] = field(default_factory=dict)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _report_to(self.host_url)
        if provider.processor is None:
            self.init(endpoint=interception.KEEP_IN_PROCESS if self.host_url else None)
        wrap_named_functions()
        token = attach(_PROPAGATOR.extract(self.headers, Context()))
        try:
            return self.function(*args, **kwargs)
        finally:
            detach(token)
            if provider.processor:
                provider.processor.force_flush(_FLUSH_MILLISECONDS)  # the run may end as soon as it has the result


@functools.cache
def install(init: Callable[..., None]) -> None:
    """`init` starts tracing in a worker that has not done so itself."""

    def carried(pool: object, function: Callable[..., Any]) -> Callable[..., Any]:
        if not is_replaying() or isinstance(pool, multiprocessing.pool.ThreadPool):
            return function
        task = _Task(init, function, host.url)
        _PROPAGATOR.inject(task.headers)
        return task

    def watch_executor(module: ModuleType) -> None:
        carry_first_argument(module.ProcessPoolExecutor, "submit", carried)

    start = multiprocessing.process.BaseProcess.start

    @functools.wraps(start)
    def start_in_run(process: Any) -> None:
        if is_replaying():
            process.run = carried(None, process.run)
        start(process)

    multiprocessing.process.BaseProcess.start = start_in_run  # type: ignore[method-assign,assignment]
    for method in POOL_METHODS:
        carry_first_argument(multiprocessing.pool.Pool, method, carried)
    when_imported("concurrent.futures.process", watch_executor)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _report_to(host.url))


def _report_to(url: str | None) -> None:
    """A forked worker has only a copy of the replay, whose stubs and spans the real one would never see."""
    if url:
        host.url, host.is_elsewhere = url, True
        span_listeners[:] = [_send_span]


def _send_span(span: Any) -> None:
    """At once, since a worker may be ended without warning."""
    from tracegrade._shared.otlp_encoding import encode_spans

    interception.post(f"{host.url}/v1/traces", encode_spans([span]).SerializeToString(), PROTOBUF)

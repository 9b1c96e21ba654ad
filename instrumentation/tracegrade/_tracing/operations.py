"""Runs a function, coroutine or generator inside an operation, whose span is current only while that code runs."""

import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from dataclasses import dataclass
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import Span, set_span_in_context

from tracegrade._shared.interception import Stubbed
from tracegrade._tracing.error_guard import note_fault, suppress_internal_errors
from tracegrade._tracing.tracer import is_failure, is_pause, mark_failed

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

_MAX_ITEMS = 20_000


@dataclass(frozen=True, slots=True)
class Rerouted:
    """Other arguments to make the call with."""

    args: Arguments
    kwargs: Keywords


class Operation:
    """One traced call. Subclasses say what is recorded."""

    def __init__(self, span: Span, parent: Context | None = None) -> None:
        self.span = span
        self.context = set_span_in_context(span, parent)
        self.items: list[Any] = []

    def stub(self) -> Stubbed | Rerouted | None:
        """An answer to give in place of the call, or another way to make it. What this raises reaches the caller."""
        return None

    def yielded(self, item: object) -> None:
        """A generator's item."""
        if len(self.items) < _MAX_ITEMS:
            self.items.append(item)

    def streamed(self) -> object:
        """What a generator's items add up to."""
        return "".join(self.items) if all(isinstance(item, str) for item in self.items) else self.items

    def returned(self, result: Any) -> None:
        """Record the result."""

    def failed(self, error: BaseException) -> None:
        mark_failed(self.span, error)

    def paused(self) -> None:
        """The call was interrupted, to go on when a person or another program has answered."""

    def close(self) -> None:
        if self.span.is_recording():
            self.span.end()

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        try:
            try:
                if not self.span.is_recording():
                    return
                if error is None:
                    self.returned(result)
                elif is_failure(error):
                    self.failed(error)
                elif is_pause(error):
                    self.paused()
            finally:
                self.close()
        except Exception as fault:
            note_fault(fault)


Begin = Callable[[Arguments, Keywords], Operation | None]


def traced(function: Callable[..., Any], begin: Begin) -> Any:
    """A function of the same kind and signature. Where `begin` gives None, the call is not traced."""

    def start(args: Arguments, kwargs: Keywords) -> Operation | None:
        try:
            return begin(args, kwargs)
        except Exception as fault:
            note_fault(fault)
            return None

    def make(plan: Rerouted | None, args: Arguments, kwargs: Keywords) -> Any:
        return function(*plan.args, **plan.kwargs) if plan else function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        operation = start(args, kwargs)
        if operation is None:
            return function(*args, **kwargs)
        token = attach(operation.context)
        try:
            plan = operation.stub()
            result = plan.result if isinstance(plan, Stubbed) else make(plan, args, kwargs)
        except BaseException as error:
            operation.finish(error=error)
            raise
        finally:
            detach(token)
        return conclude(operation, result)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        operation = start(args, kwargs)
        if operation is None:
            return await function(*args, **kwargs)

        async def answer() -> Any:
            plan = operation.stub()
            return plan.result if isinstance(plan, Stubbed) else await make(plan, args, kwargs)

        return await _awaited(operation, answer())

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        operation = start(args, kwargs)
        if operation is None:
            return (yield from function(*args, **kwargs))

        def items() -> Generator[Any, Any, Any]:
            plan = operation.stub()
            return (yield from _stub_items(plan) if isinstance(plan, Stubbed) else make(plan, args, kwargs))

        return (yield from _iterated(operation, items()))

    def open_async(args: Arguments, kwargs: Keywords) -> tuple[Operation | None, AsyncGenerator[Any, Any]]:
        operation = start(args, kwargs)
        try:
            with _Steps(operation):
                plan = operation.stub() if operation else None
                return operation, _stub_items_async(plan) if isinstance(plan, Stubbed) else make(plan, args, kwargs)
        except BaseException as error:
            if operation:
                operation.finish(error=error)
            raise

    kinds = (function, type(function).__call__)
    wrapper: Callable[..., Any] = call
    if any(map(inspect.isasyncgenfunction, kinds)):
        wrapper = _async_generator_function(open_async)
    elif any(map(inspect.iscoroutinefunction, kinds)):
        wrapper = call_async
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrapper = generate
    return functools.wraps(function)(wrapper)


class _Steps:
    """Swaps a generator's context in for each step. It holds no token, so any task or thread may take the next."""

    def __init__(self, operation: Operation | None) -> None:
        self._inside = operation.context if operation else None

    def __enter__(self) -> None:
        if self._inside is not None:
            self._outside = get_current()
            attach(self._inside)

    def __exit__(self, *_: object) -> None:
        if self._inside is not None:
            self._inside = get_current()
            attach(self._outside)


def conclude(operation: Operation, result: Any) -> Any:
    """Finish now, or when the work that a plain function handed back is done."""
    kind = type(result)
    if kind is CoroutineType:
        return _awaited(operation, result)
    stream: object
    if kind is GeneratorType:
        stream = _iterated(operation, result)
    elif kind is AsyncGeneratorType:
        stream = _async_generator_function(lambda *_: (operation, result))()
    else:
        operation.finish(result)
        return result
    # A generator that is never started runs no clean-up of its own.
    weakref.finalize(stream, _finish_stream, operation)
    return stream


async def _awaited(operation: Operation, work: Awaitable[Any]) -> Any:
    try:
        with _Steps(operation):
            result = await work
    except BaseException as error:
        operation.finish(error=error)
        raise
    if type(result) is CoroutineType:
        operation.finish()
        return result
    return conclude(operation, result)


def _iterated(operation: Operation, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    steps = _Steps(operation)
    advance: Callable[[Any], Any] = generator.send
    sent: Any = None
    try:
        while True:
            with steps:
                item = advance(sent)
            with suppress_internal_errors:
                operation.yielded(item)
            try:
                advance, sent = generator.send, (yield item)
            except GeneratorExit:
                with steps:
                    generator.close()
                raise
            except BaseException as thrown:
                advance, sent = generator.throw, thrown
    except StopIteration as stop:
        _finish_stream(operation)
        return stop.value
    except BaseException as error:
        _finish_stream(operation, error)
        raise


def _async_generator_function(
    opener: Callable[[Arguments, Keywords], tuple[Operation | None, AsyncGenerator[Any, Any]]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    # Async generators have no `yield from`, so the one that does the stepping must be the one the caller holds.
    async def generate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        operation, generator = opener(args, kwargs)
        steps = _Steps(operation)
        advance: Callable[[Any], Awaitable[Any]] = generator.asend
        sent: Any = None
        try:
            while True:
                with steps:
                    item = await advance(sent)
                if operation:
                    with suppress_internal_errors:
                        operation.yielded(item)
                try:
                    advance, sent = generator.asend, (yield item)
                except GeneratorExit:
                    # At a loop's shutdown, asyncio is closing the inner generator at the same time.
                    if not getattr(generator, "ag_running", False):
                        with steps:
                            await generator.aclose()
                    raise
                except BaseException as thrown:
                    advance, sent = generator.athrow, thrown
        except StopAsyncIteration:
            _finish_stream(operation)
        except BaseException as error:
            _finish_stream(operation, error)
            raise

    return generate


def _finish_stream(operation: Operation | None, error: BaseException | None = None) -> None:
    if operation:
        result = None
        with suppress_internal_errors:
            result = operation.streamed()
        operation.finish(result, error if error and (is_failure(error) or is_pause(error)) else None)


def _stub_items(stubbed: Stubbed) -> list[object]:
    return stubbed.result if isinstance(stubbed.result, list) else [stubbed.result]


async def _stub_items_async(stubbed: Stubbed) -> AsyncGenerator[Any, Any]:
    for item in _stub_items(stubbed):
        yield item

"""Makes a run, or a sub-agent, of each call of a framework's run method."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from opentelemetry.context import attach, create_key, detach, get_value, set_value
from opentelemetry.trace import get_current_span

from tracegrade._adapters.frameworks.record import Function, Wrap
from tracegrade._shared.errors import LimitExceeded
from tracegrade._tracing.agent_runs import AgentRun
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.operations import Arguments, Keywords, Operation, traced
from tracegrade._tracing.tool_calls import ToolUse, is_in_tool_call, note_pending
from tracegrade._tracing.tool_coverage import RUNNING_FRAMEWORK, ToolObjects
from tracegrade._tracing.tracer import mark_reported_failure

_RUN = create_key("tracegrade.framework_run")


@dataclass(slots=True)
class RunStart:
    """What a run method was given, and how to read what it returns. Of a stream, each item is read."""

    agent: object  # one run method of an agent often calls another
    name: str | None
    request: object = None
    session: object = None
    # None where the result holds no answer. Readers then take the last model reply.
    answer: Callable[[Any], object] = lambda result: result
    failure: Callable[[Any], str | None] = lambda _: None  # for a framework that returns its errors
    held_back: Callable[[Any], Iterable[ToolUse]] = lambda _: ()  # calls that wait for approval
    task: Callable[[Any], asyncio.Future[Any] | None] = lambda _: None  # if it returns while the run goes on
    is_step: bool = False  # it is a run only by itself, and otherwise a step of whatever runs it


class FrameworkRun(AgentRun):
    def __init__(self, start: RunStart, tools: ToolObjects) -> None:
        super().__init__(start.name or type(start.agent).__name__, start.request, start.session)
        self.start = start
        self.context = set_value(_RUN, self, set_value(RUNNING_FRAMEWORK, tools, self.context))
        self._is_stream = False
        self._answer: object = None
        self._failure: str | None = None
        self._held_back: list[ToolUse] = []

    def yielded(self, item: object) -> None:
        self._is_stream = True
        if isinstance(item, str):
            super().yielded(item)
        else:
            self._read(item)

    def streamed(self) -> object:
        self._is_stream = True
        return "".join(self.items) or self._answer

    def returned(self, result: Any) -> None:
        if self._failure is not None:
            return mark_reported_failure(self.span, "run_error", self._failure)
        super().returned(result)
        token = attach(self.context)
        try:
            for use in self._held_back:
                note_pending(use)
        finally:
            detach(token)

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        """Raises `LimitExceeded` where the framework has made an error of its own of it."""
        if error is None and not self._is_stream:
            with suppress_internal_errors:
                if task := self.start.task(result):
                    return task.add_done_callback(lambda done: self._end_task(done, result))
        if (limit := self._end(result, error)) and limit is not error:
            raise limit from None

    def _end_task(self, task: asyncio.Future[Any], result: object) -> None:
        self._end(result, asyncio.CancelledError() if task.cancelled() else task.exception())

    def _end(self, result: object, error: BaseException | None) -> LimitExceeded | None:
        if error is None and not self._is_stream:
            with suppress_internal_errors:
                self._read(result)
            result = self._answer
        limit = self.limit_reached if isinstance(error, Exception) or self._failure is not None else None
        super().finish(result, limit or error)
        return limit

    def _read(self, result: object) -> None:
        if (failure := self.start.failure(result)) is not None:
            self._failure = failure
        elif (answer := self.start.answer(result)) is not None:
            self._answer = answer
        self._held_back = list(self.start.held_back(result)) or self._held_back


def current_run() -> FrameworkRun | None:
    run = get_value(_RUN)
    return run if isinstance(run, FrameworkRun) else None


def run_door(read: Callable[..., RunStart | None], kind: type[FrameworkRun] = FrameworkRun) -> Wrap:
    """`read` is called with the method's own arguments. It gives None for what is no run."""

    def wrap(method: Function, tools: ToolObjects) -> Any:
        def begin(args: Arguments, kwargs: Keywords) -> Operation | None:
            start = read(*args, **kwargs)
            if start is None or (start.is_step and get_current_span().get_span_context().is_valid):
                return None
            running = current_run()
            if running and running.start.agent is start.agent and running.span.is_recording() and not is_in_tool_call():
                return None
            return kind(start, tools)

        return traced(method, begin)

    return wrap


def operations(begin: Callable[[Arguments, Keywords], Operation | None]) -> Wrap:
    """For a method that is neither a run nor a tool."""
    return lambda method, _: traced(method, begin)


def text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) and value else None

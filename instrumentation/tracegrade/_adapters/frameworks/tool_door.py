"""Takes the calls of a framework's tool method through the tool door."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from opentelemetry.context import get_current
from opentelemetry.trace import INVALID_SPAN

from tracegrade._adapters.frameworks.record import Function, Wrap
from tracegrade._shared.interception import Stubbed, ToolRefused, intercept, is_replaying
from tracegrade._tracing.error_guard import note_fault
from tracegrade._tracing.operations import Arguments, Keywords, Operation, Rerouted, traced
from tracegrade._tracing.tool_calls import DECORATED_AS, ToolCall, ToolUse

# Wraps the function that does a tool's work, so that it asks the replay first.
Gate = Callable[[Function], Function]


@dataclass(slots=True)
class FrameworkUse(ToolUse):
    function: object = None  # the user's function. If `@tool` is on it, that asks the replay
    # Where the method also checks arguments, waits for approval or words errors, a stub must come in further down.
    # Given the gate, this returns the method's arguments to replace, by position or name: copies that lead through it.
    gated: Callable[[Gate], Mapping[Any, object]] | None = None
    is_last: Callable[[Any], bool] | None = None  # for a stream: whether this item is the result
    # Given the result and the operation: True if the work goes on, and it has seen to it that the operation finishes.
    goes_on: Callable[[Any, Operation], bool] | None = None


def tool_door(read: Callable[..., FrameworkUse | None]) -> Wrap:
    """`read` is called with the method's own arguments. It gives None for what is no tool call."""

    def wrap(method: Function, _: object) -> Any:
        def begin(args: Arguments, kwargs: Keywords) -> Operation | None:
            try:
                use = read(*args, **kwargs)
            except Exception as fault:
                note_fault(fault)
                return _Unreadable(method) if is_replaying() else None
            return _FrameworkCall(use, method, args, kwargs) if use else None

        return traced(method, begin)

    return wrap


def changed(original: Any, **attributes: object) -> Any:
    """A shallow copy with other attributes, whatever its class allows."""
    duplicate = copy.copy(original)
    vars(duplicate).update(attributes)
    return duplicate


def raising_as(kind: type[Exception]) -> Callable[[Exception], NoReturn]:
    """For a framework that shows the model only errors of its own class."""

    def as_error(error: Exception) -> NoReturn:
        raise type(type(error).__name__, (kind, type(error)), {})(str(error)) from None

    return as_error


def defined_in(thing: object, *modules: str) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(modules)


class _FrameworkCall(ToolCall):
    use: FrameworkUse

    def __init__(self, use: FrameworkUse, method: Function, args: Arguments, kwargs: Keywords) -> None:
        super().__init__(use, layer=(method, id(args[0]) if args else None))
        self._given = Rerouted(args, kwargs)

    def stub(self) -> Stubbed | Rerouted | None:
        use = self.use
        if use.steers or not is_replaying() or getattr(use.function, DECORATED_AS, None) == use.name:
            return None
        if use.gated is None:
            return super().stub()
        try:
            replaced = use.gated(lambda work: traced(work, lambda *_: _Asking(self)))
        except Exception as fault:
            note_fault(fault)
            return self.ask()
        args = tuple(replaced.get(position, value) for position, value in enumerate(self._given.args))
        return Rerouted(args, {name: replaced.get(name, value) for name, value in self._given.kwargs.items()})

    def yielded(self, item: object) -> None:
        if self.use.is_last is None:
            return super().yielded(item)
        self.items = [item]
        # The framework may stop reading here, and leave the stream to the garbage collector.
        if self.use.is_last(item):
            self.finish(item)

    def streamed(self) -> object:
        return self.items[-1] if self.use.is_last and self.items else super().streamed()

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        goes_on, self.use.goes_on = self.use.goes_on, None
        try:
            if goes_on and error is None and goes_on(result, self):
                return
        except Exception as fault:
            note_fault(fault)
        super().finish(result, error)


class _Asking(Operation):
    """The gate of a call whose span is open already."""

    def __init__(self, call: ToolCall) -> None:
        super().__init__(INVALID_SPAN)
        self.context = call.context
        self._call = call

    def stub(self) -> Stubbed | None:
        return self._call.ask()


class _Unreadable(Operation):
    """In a replay, a call whose tool cannot be told might be of a protected one."""

    def __init__(self, method: Function) -> None:
        super().__init__(INVALID_SPAN)
        self._name = f"the tool behind {method.__module__}.{method.__qualname__}"
        self.context = get_current()

    def stub(self) -> NoReturn:
        intercept(self._name, {}, True)  # so that the replay knows of it
        raise ToolRefused(f"{self._name} was not run, because this version's calls cannot be read")

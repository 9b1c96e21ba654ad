"""The `@tool` decorator, `wrap_tools`, and the span of a tool call."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, overload

from opentelemetry.trace import NonRecordingSpan, Span, get_current_span

from tracegrade._shared import attribute_names
from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import Stubbed, intercept
from tracegrade._tracing.arguments import argument_reader
from tracegrade._tracing.error_guard import note_fault
from tracegrade._tracing.operations import Arguments, Keywords, Operation, traced
from tracegrade._tracing.tool_calls import ToolCall
from tracegrade._tracing.tool_coverage import cover

F = TypeVar("F", bound=Callable[..., Any])
Tools = TypeVar("Tools", bound=Collection[Any])


_ORIGINAL = "_tracegrade_original"

# Open spans that stand for a decorated call. A call of the same tool below one of them is a new call.
_claimed: set[Span] = set()


class _Stubbable(Operation):
    call: tuple[str, Mapping[str, object], bool]

    def stub(self) -> Stubbed | None:
        _claimed.add(self.span)
        try:
            stubbed = intercept(*self.call)
        except Exception:
            self.span.set_attribute(attribute_names.STUBBED, True)
            raise
        if stubbed:
            self.span.set_attribute(attribute_names.STUBBED, True)
        return stubbed


class _OwnCall(_Stubbable, ToolCall):
    def close(self) -> None:
        _claimed.discard(self.span)
        if self.span.is_recording():
            self.span.end()


class _FrameworkCall(_Stubbable):
    """A framework has opened the span for this very call, and will record its outcome."""

    def __init__(self, span: Span, facts: Mapping[str, Any]) -> None:
        super().__init__(span)
        span.set_attributes(facts)

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        _claimed.discard(self.span)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, name: str | None = None, side_effects: bool = False, repeatable: bool = False, handover: bool = False
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    side_effects: bool = False,
    repeatable: bool = False,
    handover: bool = False,
) -> Any:
    """Trace each call as an action.

    A tool with `side_effects` does not run in a replay. A `repeatable` one is never called redundant. A `handover`
    passes the task to a person.
    """
    flags = {
        attribute_names.SIDE_EFFECTS: side_effects,
        attribute_names.REPEATABLE: repeatable,
        attribute_names.HANDOVER: handover,
    }
    facts = {key: True for key, value in flags.items() if value}
    if function is None:
        return lambda function: _trace_tool(function, name, facts)
    return _trace_tool(function, name, facts)


def wrap_tools(tools: Tools, *, side_effects: Collection[str] = ()) -> Tools:
    """Apply `@tool` to a list of tools, or a dict of them by name. `side_effects` names those that have any."""
    risky = set(map(caseless, [side_effects] if isinstance(side_effects, str) else side_effects))
    named = list(tools.items()) if isinstance(tools, Mapping) else [(_name_of(item), item) for item in tools]
    if unknown := risky - {caseless(name) for name, _ in named}:
        raise TracegradeError(f"wrap_tools: side_effects names {', '.join(sorted(unknown))}, which is not in the tools")
    wrapped = [
        _trace_tool(item, name, {attribute_names.SIDE_EFFECTS: True} if caseless(name) in risky else {})
        for name, item in named
    ]
    if isinstance(tools, Mapping):
        return dict(zip(tools, wrapped, strict=True))  # type: ignore[return-value]
    return tuple(wrapped) if isinstance(tools, tuple) else wrapped  # type: ignore[return-value]


def _name_of(item: object) -> str:
    inner = getattr(item, "func", item)
    return str(getattr(item, "name", None) or getattr(inner, "__name__", type(item).__name__))


def _trace_tool(function: Any, name: str | None, facts: Mapping[str, object]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_trace_tool(function.__func__, name, facts))
    tool_name = name or _name_of(function)
    if hasattr(function, "args_schema") and hasattr(function, "func"):
        return _trace_langchain_tool(function, tool_name, facts)
    if not callable(function) or inspect.isclass(function):
        raise TypeError(
            f"tracegrade.tool takes a function, not {type(function).__name__}. Put it below a framework's own"
            ' decorator; to name the tool, write tool(name="...")'
        )
    # `functools.wraps` copies the mark to outer decorators, which must not be peeled off.
    wrapper, original, earlier_facts = getattr(function, _ORIGINAL, (None, None, facts))
    if wrapper is function:
        function, facts = original, {**earlier_facts, **facts}
    cover(tool_name)
    read_arguments = argument_reader(function)
    span_name = f"execute_tool {tool_name}"
    side_effects = attribute_names.SIDE_EFFECTS in facts

    def begin(args: Arguments, kwargs: Keywords) -> Operation:
        operation: _Stubbable
        arguments = kwargs
        try:
            arguments = read_arguments(args, kwargs)
            current = get_current_span()
            if getattr(current, "name", None) == span_name and current not in _claimed:
                operation = _FrameworkCall(current, facts)
            else:
                operation = _OwnCall(tool_name, arguments, facts)
        except Exception as fault:  # it must not let a side effect through in a replay
            note_fault(fault)
            operation = _FrameworkCall(NonRecordingSpan(get_current_span().get_span_context()), {})
        operation.call = (tool_name, arguments, side_effects)
        return operation

    wrapper = traced(function, begin)
    setattr(wrapper, _ORIGINAL, (wrapper, function, facts))
    return wrapper


def _trace_langchain_tool(original: Any, name: str, facts: Mapping[str, object]) -> Any:
    wrapped = copy.copy(original)
    for field in ("func", "coroutine"):
        if function := getattr(original, field, None):
            setattr(wrapped, field, _trace_tool(function, name, facts))
    return wrapped

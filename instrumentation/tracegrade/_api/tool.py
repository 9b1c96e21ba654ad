"""The `@tool` decorator and `wrap_tools`."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, overload

from tracegrade._shared import attribute_names
from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade._tracing.arguments import argument_reader
from tracegrade._tracing.error_guard import note_fault
from tracegrade._tracing.operations import Arguments, Keywords, traced
from tracegrade._tracing.tool_calls import DECORATED_AS, ToolCall, ToolUse
from tracegrade._tracing.tool_coverage import cover

F = TypeVar("F", bound=Callable[..., Any])
Tools = TypeVar("Tools", bound=Collection[Any])


_ORIGINAL = "_tracegrade_original"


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

    def begin(args: Arguments, kwargs: Keywords) -> ToolCall:
        arguments = kwargs
        try:
            arguments = read_arguments(args, kwargs)
        except Exception as fault:  # it must not let a side effect through in a replay
            note_fault(fault)
        return ToolCall(ToolUse(tool_name, arguments, facts=facts, adopts_span=True), layer=tool)

    wrapper = traced(function, begin)
    setattr(wrapper, _ORIGINAL, (wrapper, function, facts))
    setattr(wrapper, DECORATED_AS, tool_name)
    return wrapper


def _trace_langchain_tool(original: Any, name: str, facts: Mapping[str, object]) -> Any:
    wrapped = copy.copy(original)
    for field in ("func", "coroutine"):
        if function := getattr(original, field, None):
            setattr(wrapped, field, _trace_tool(function, name, facts))
    return wrapped

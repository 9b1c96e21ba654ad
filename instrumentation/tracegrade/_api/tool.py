"""The `@tool` decorator, `wrap_tools`, and the span of a tool call."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, overload

from opentelemetry.context import get_current
from opentelemetry.trace import NonRecordingSpan, Span, StatusCode, get_current_span

from tracegrade._shared import attribute_names
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import Stubbed, intercept
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import digest, looks_failed, policy
from tracegrade._tracing.operations import Arguments, Keywords, Operation, traced
from tracegrade._tracing.tracer import OPERATION, note_fault, set_plain_attributes, tracer

F = TypeVar("F", bound=Callable[..., Any])
Tools = TypeVar("Tools", bound=Collection[Any])

ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
CALL_ID = "gen_ai.tool.call.id"

# What frameworks pass to a tool beside the model's arguments.
_INJECTED_TYPES = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "RunnableConfig")
_ORIGINAL = "_tracegrade_original"

# Open spans that stand for a decorated call. A call of the same tool below one of them is a new call.
_claimed: set[Span] = set()


class ToolCall(Operation):
    def __init__(self, name: str, arguments: object, facts: Mapping[str, object]) -> None:
        parent = implicit_runs.parent_for_tool(name, arguments) or get_current()
        super().__init__(tracer().start_span(f"execute_tool {name}", parent), parent)
        if self.span.is_recording():
            attributes: dict[str, Any] = {OPERATION: "execute_tool", "gen_ai.tool.name": name, **facts}
            # Written out now, because the tool may change its arguments.
            try:
                policy.record(attributes, ARGUMENTS, attribute_names.ARGUMENTS_DIGEST, arguments)
            except Exception as fault:
                note_fault(fault)
            set_plain_attributes(self.span, attributes)

    def returned(self, result: Any) -> None:
        attributes: dict[str, str] = {}
        policy.record(attributes, RESULT, attribute_names.RESULT_DIGEST, result)
        set_plain_attributes(self.span, attributes)
        if not policy.capture and looks_failed(result):
            self.reported_error()

    def reported_error(self) -> None:
        """The tool returned, but its result says that it failed."""
        self.span.set_attribute("error.type", "tool_error")
        self.span.set_status(StatusCode.ERROR)

    def failed(self, error: BaseException) -> None:
        super().failed(error)
        if not policy.capture:
            self.span.set_attribute(attribute_names.RESULT_DIGEST, digest(error))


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
    risky = {side_effects} if isinstance(side_effects, str) else set(side_effects)
    named = list(tools.items()) if isinstance(tools, Mapping) else [(_name_of(item), item) for item in tools]
    if unknown := risky - {name for name, _ in named}:
        raise TracegradeError(f"wrap_tools: side_effects names {', '.join(sorted(unknown))}, which is not in the tools")
    wrapped = [
        _trace_tool(item, name, {attribute_names.SIDE_EFFECTS: True} if name in risky else {}) for name, item in named
    ]
    if isinstance(tools, Mapping):
        return dict(zip(tools, wrapped, strict=True))  # type: ignore[return-value]
    return tuple(wrapped) if isinstance(tools, tuple) else wrapped  # type: ignore[return-value]


def argument_reader(function: Callable[..., Any]) -> Callable[[Arguments, Keywords], dict[str, object]]:
    """Names a call's arguments. `Signature.bind` would take longer than all the masking."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    hidden = [each.name for each in parameters if _is_injected(each.annotation)]
    hidden += [name for name in positional[:1] if name in ("self", "cls")]

    def read(args: Arguments, kwargs: Keywords) -> dict[str, object]:
        arguments = dict(zip(positional, args, strict=False), **kwargs) if args else kwargs.copy()
        if len(args) > len(positional):
            arguments["args"] = args[len(positional) :]
        for name in hidden:
            arguments.pop(name, None)
        return arguments

    return read


def _is_injected(annotation: object) -> bool:
    spelled = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    name = spelled.partition("[")[0].rpartition(".")[2]
    return name in _INJECTED_TYPES or (name == "Context" and "mcp" in getattr(annotation, "__module__", ""))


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

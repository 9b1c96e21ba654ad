"""Names the arguments of a call, without those that a framework adds."""

import inspect
from collections.abc import Callable
from typing import Any

from tracegrade._tracing.operations import Arguments, Keywords

# What frameworks pass to a tool beside the model's arguments.
_INJECTED_TYPES = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "RunnableConfig")


def argument_reader(function: Callable[..., Any]) -> Callable[[Arguments, Keywords], dict[str, object]]:
    """Names a call's arguments. `Signature.bind` would take longer than all the masking."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names, outer = {each.name for each in parameters}, _names_of_decorator(function)
    may_be_packed = bool(outer) and not names.issuperset(outer)
    if outer and not may_be_packed:  # the decorator supplies the others
        positional = outer
    hidden = [each.name for each in parameters if _is_injected(each.annotation)]
    hidden += [name for name in positional[:1] if name in ("self", "cls")]

    def read(args: Arguments, kwargs: Keywords) -> dict[str, object]:
        if may_be_packed and args and not kwargs and (packed := _unpacked(args[-1], names)) is not None:
            args, kwargs = args[:-1], packed
        arguments = dict(zip(positional, args, strict=False), **kwargs) if args else kwargs.copy()
        if len(args) > len(positional):
            arguments["args"] = args[len(positional) :]
        for name in hidden:
            arguments.pop(name, None)
        return arguments

    return read


def _names_of_decorator(function: Callable[..., Any]) -> list[str]:
    """The positional parameters of a wrapper that spells out its own. `functools.wraps` hides them from `signature`."""
    if not (inspect.isfunction(function) and hasattr(function, "__wrapped__")):
        return []
    own = inspect.getargs(function.__code__)
    return [] if own.varargs else own.args[: function.__code__.co_argcount]


def _unpacked(value: object, names: set[str]) -> Keywords | None:
    """The arguments in a dict that a decorator takes in their place, which may itself be under one key."""
    inner = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else None
    return next((each for each in (value, inner) if isinstance(each, dict) and each.keys() <= names), None)


def _is_injected(annotation: object) -> bool:
    spelled = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    name = spelled.partition("[")[0].rpartition(".")[2]
    return name in _INJECTED_TYPES or (name == "Context" and "mcp" in getattr(annotation, "__module__", ""))

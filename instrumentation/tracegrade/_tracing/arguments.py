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

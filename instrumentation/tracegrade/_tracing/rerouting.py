"""Makes every call of a function go through a wrapper, also by references that were taken earlier.

A hand-written loop keeps its tools in a dict or imports them by name, so it would not see a replaced attribute of the
module. The function object stays, and its code is exchanged for code that calls the wrapper.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

_TARGET = "_tracegrade_target"
_CALL = f"{_TARGET}(*args, **kwargs)"


def reroute(function: FunctionType, wrap: Callable[[FunctionType], Callable[..., Any]]) -> None:
    """`wrap` is given a copy of the function as it was."""
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__, original.__qualname__ = function.__annotations__, function.__qualname__
    vars(original).update(vars(function))
    target = wrap(original)
    detour = _detour(function).__code__.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), _TARGET: target}
    function.__code__ = detour
    vars(function)["__wrapped__"] = original  # so that `inspect` still gives its signature and its source


def is_rerouted(function: FunctionType) -> bool:
    return _TARGET in (function.__kwdefaults__ or {})


def _detour(function: FunctionType) -> FunctionType:
    """Of the same kind, and with as many free variables, or Python would refuse the exchange."""
    if inspect.isasyncgenfunction(function):
        keyword, body = "async def", f"async for item in {_CALL}: yield item"
    elif inspect.iscoroutinefunction(function):
        keyword, body = "async def", f"return await {_CALL}"
    elif inspect.isgeneratorfunction(function):
        keyword, body = "def", f"return (yield from {_CALL})"
    else:
        keyword, body = "def", f"return {_CALL}"
    free = [f"free_{number}" for number in range(len(function.__code__.co_freevars))]
    source = f"""
def enclosing({", ".join(free)}):
    {keyword} detour(*args, {_TARGET}, **kwargs):
        {f"nonlocal {', '.join(free)}" if free else "pass"}
        {body}
    return detour
"""
    made: dict[str, Any] = {}
    exec(compile(source, "<tracegrade>", "exec"), made)
    detour: FunctionType = made["enclosing"](*free)
    return detour

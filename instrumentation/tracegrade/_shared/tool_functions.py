"""The plain functions that `[tools.NAME] function = "module:name"` names, and whether each has been wrapped yet."""

import gc
import inspect
import json
import os
from collections import deque
from collections.abc import Callable
from types import FunctionType, ModuleType

from tracegrade._shared.config_file import config_path, function_spec, plain_table, read_tables
from tracegrade._shared.errors import TracegradeError

ENVIRONMENT_FUNCTIONS = "TRACEGRADE_REPLAY_FUNCTIONS"  # how a replay names them, whichever config it was given
_MAX_OBJECTS_SEARCHED = 2000

# Each wraps the named functions whose modules have been run far enough. The instrumentation registers one.
wrappers: list[Callable[[], None]] = []


def named_functions() -> dict[str, str]:
    """By the tool's name."""
    if told := os.environ.get(ENVIRONMENT_FUNCTIONS):
        return dict(json.loads(told))
    if (path := config_path()) is None:
        return {}
    try:
        specs = {tool: plain_table(facts).get("function") for tool, facts in read_tables(path).get("tools", {}).items()}
        return {tool: function_spec(spec, path.resolve().parent) for tool, spec in specs.items() if spec}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise TracegradeError(f"{path} cannot be read ({error})") from error


def plain_function(found: object, spec: str) -> FunctionType | None:
    """The function that `spec` names, also where that is a method, or what a decorator has made of a function."""
    inner = getattr(found, "__func__", found)
    inner = inspect.unwrap(inner, stop=inspect.isfunction) if callable(inner) else None
    return inner if inspect.isfunction(inner) else _held_by(found, spec.rpartition(":")[2])


def _held_by(tool: object, name: str) -> FunctionType | None:
    """Many a framework's `@tool` gives an object, which keeps the function in an attribute or a closure of its own."""
    seen, waiting = {id(tool)}, deque([tool])
    while waiting and len(seen) < _MAX_OBJECTS_SEARCHED:
        each = waiting.popleft()
        if type(each) is FunctionType and each.__code__.co_qualname == name:
            return each
        for held in (each.__closure__ or ()) if type(each) is FunctionType else gc.get_referents(each):
            if id(held) not in seen and gc.is_tracked(held) and not issubclass(type(held), type | ModuleType):
                seen.add(id(held))
                waiting.append(held)
    return None


def wrap_named_functions() -> None:
    """A script's own functions exist only once it runs, so this is done again before each model call."""
    for wrap in wrappers:
        wrap()

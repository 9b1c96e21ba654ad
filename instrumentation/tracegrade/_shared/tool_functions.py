"""The plain functions that `[tools.NAME] function = "module:name"` names, and whether each has been wrapped yet."""

import inspect
import json
import os
from collections.abc import Callable
from types import FunctionType

from tracegrade._shared.config_file import config_path, function_spec, plain_table, read_tables
from tracegrade._shared.errors import TracegradeError

ENVIRONMENT_FUNCTIONS = "TRACEGRADE_REPLAY_FUNCTIONS"  # how a replay names them, whichever config it was given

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


def plain_function(found: object) -> FunctionType | None:
    """The function itself, also where it is a method or is below a decorator such as a cache."""
    found = getattr(found, "__func__", found)
    found = inspect.unwrap(found, stop=inspect.isfunction) if callable(found) else None
    return found if inspect.isfunction(found) else None


def wrap_named_functions() -> None:
    """A script's own functions exist only once it runs, so this is done again before each model call."""
    for wrap in wrappers:
        wrap()

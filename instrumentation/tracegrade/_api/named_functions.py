"""Applies `@tool` to the plain functions that the config names."""

import os
import sys
import threading
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType

from tracegrade._adapters.patching import when_imported
from tracegrade._api.tool import tool
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.tool_functions import named_functions, plain_function, wrappers
from tracegrade._tracing.error_guard import warn_once
from tracegrade._tracing.rerouting import is_rerouted, reroute
from tracegrade._tracing.tool_coverage import cover

_named: dict[str, str] = {}
_lock = threading.RLock()


def install() -> None:
    """Wrap the functions that exist now, and the others as their modules are imported."""
    try:
        named = named_functions()
    except TracegradeError as error:
        return warn_once("functions", f"{error}. The functions that it names as tools are not traced")
    added = {name: spec for name, spec in named.items() if _named.get(name) != spec}
    _named.clear()
    _named.update(named)
    wrappers[:] = [_wrap_all] if named else []
    for source in {spec.rpartition(":")[0] for spec in added.values()}:
        when_imported(Path(source).stem if source.endswith(".py") else source, lambda module: _wrap_all())
    _wrap_all()


def _wrap_all() -> None:
    with _lock:
        for name, spec in list(_named.items()):
            source, _, attribute = spec.rpartition(":")
            for module in _modules(source):
                if (function := _function_in(module, attribute)) and not is_rerouted(function):
                    reroute(function, partial(_as_tool, name))
                    cover(name)


def _as_tool(name: str, function: FunctionType) -> FunctionType:
    return tool(name=name)(function)


def _modules(source: str) -> list[ModuleType]:
    """A script is `__main__` where it is run, `__mp_main__` in its workers, and has its own name if it is imported."""
    is_file = source.endswith(".py")
    found = []
    for name in (Path(source).stem if is_file else source, "__main__", "__mp_main__"):
        if module := sys.modules.get(name):
            file = os.path.realpath(vars(module).get("__file__") or "")
            spec_name = getattr(vars(module).get("__spec__"), "name", Path(file).stem)
            if file == os.path.realpath(source) if is_file else source in (name, spec_name):
                found.append(module)
    return found


def _function_in(module: ModuleType, attribute: str) -> FunctionType | None:
    found: object = module
    for part in attribute.split("."):
        found = getattr(found, part, None)
    return plain_function(found, attribute)

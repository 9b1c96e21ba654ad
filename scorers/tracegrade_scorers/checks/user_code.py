"""Imports the user's own code by `module:name` or `file.py:name`."""

import difflib
import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from tracegrade._shared.errors import TracegradeError


def load_object(spec: str) -> object:
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise TracegradeError(f"'{spec}' should be module:name or file.py:name")
    found: object = load_module(source)
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=1)
            raise TracegradeError(f"{source} has no '{name}'." + (f" Did you mean '{close[0]}'?" if close else ""))
        found = getattr(found, part)
    return found


def load_module(source: str) -> ModuleType:
    if source.endswith(".py") and not Path(source).is_file():
        raise TracegradeError(f"{source}: there is no such file")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return _load_file(Path(source).resolve()) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise TracegradeError(f"{source} could not be imported: {type(error).__name__}: {error}{place}") from error


def _load_file(path: Path) -> ModuleType:
    """Under its own name where that is free, so that a sibling which imports it gets the same module."""
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    name = path.stem
    taken = name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path)
    if taken or name in sys.stdlib_module_names:
        name += "_" + hashlib.sha256(bytes(path)).hexdigest()[:8]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]

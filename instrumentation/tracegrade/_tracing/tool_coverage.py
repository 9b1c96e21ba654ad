"""Which tools pass through the tool door, so that a replay can withhold them."""

import gc
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from opentelemetry.context import create_key, get_value

from tracegrade._shared.caseless import caseless
from tracegrade._tracing.rerouting import is_rerouted

# In the context of a framework's run: that framework's `ToolObjects`.
RUNNING_FRAMEWORK = create_key("tracegrade.framework")


@dataclass(eq=False)
class ToolObjects:
    """One framework's tools, which are looked for only when a replay asks."""

    packages: tuple[str, ...]
    is_traced: Callable[[], bool]
    # For each class, the name by which a model knows an instance. None for a tool that the program itself must run.
    classes: dict[type, Callable[[Any], str | None]] = field(default_factory=dict)
    _found: set[str] = field(default_factory=set)

    def has(self, name: str) -> bool:
        if name not in self._found and self.classes:
            self._found.update(_names_of_instances(self.classes))
        return name in self._found and self.is_traced()

    def is_calling(self) -> bool:
        """Whether the present model call is the framework's."""
        if get_value(RUNNING_FRAMEWORK) is self:
            return True
        frame = inspect.currentframe()
        while frame and not str(frame.f_globals.get("__name__")).startswith(self.packages):
            frame = frame.f_back
        return frame is not None


frameworks: list[ToolObjects] = []
_covered: set[str] = set()


def cover(name: str) -> None:
    _covered.add(caseless(name))


def is_covered(name: str) -> bool:
    """True if a call of the tool that a model knows by this name would ask the replay first.

    A hand-written loop may call a framework's tool object, or else the plain function that it was made from. Where it
    could do either, the answer is no.
    """
    key = caseless(name)
    if key in _covered or any(each.is_calling() and each.has(key) for each in frameworks if each.classes):
        return True
    return not _plain_functions(name) and any(each.has(key) for each in frameworks)


def unwrapped_namesake(name: str) -> FunctionType | None:
    """A function of the program's own that has the tool's name and is not wrapped."""
    libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    for function in _plain_functions(name):
        is_wrapped = is_rerouted(function) or str(function.__globals__.get("__name__")).startswith("tracegrade.")
        if not is_wrapped and not function.__code__.co_filename.startswith((*libraries, "<frozen")):
            return function
    return None


def _plain_functions(name: str) -> list[FunctionType]:
    found = (inspect.getattr_static(module, name, None) for module in list(sys.modules.values()))
    return [each for each in found if type(each) is FunctionType]


def _names_of_instances(classes: Mapping[type, Callable[[Any], str | None]]) -> Iterator[str]:
    namers = {kind: namer for base, namer in list(classes.items()) for kind in with_subclasses(base)}
    # Not `gc.get_objects`, whose list would hold the tuples that other threads are still building.
    for found in gc.get_referrers(*namers):
        if namer := namers.get(type(found)):
            with suppress(Exception):  # another thread has not finished making it
                if name := namer(found):
                    yield caseless(name)


def with_subclasses(base: type) -> list[type]:
    children: list[type] = type.__subclasses__(base)
    return [base, *(kind for child in children for kind in with_subclasses(child))]

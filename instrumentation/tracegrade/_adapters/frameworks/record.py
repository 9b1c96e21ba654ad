"""What has to be known about a framework, and how that is put in place when the framework is imported."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from tracegrade._adapters.patching import when_imported
from tracegrade._tracing import tool_coverage
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.tool_coverage import ToolObjects, with_subclasses

Function = Callable[..., Any]
Wrap = Callable[[Function, ToolObjects], Function]

_WRAPPER = "_tracegrade_wrapper"


@dataclass(frozen=True, slots=True)
class Methods:
    """Methods to wrap. `place` is "module:Class", or only the module for its functions."""

    place: str
    names: tuple[str, ...]
    wrap: Wrap
    overridden: bool = False  # subclasses have their own, which are wrapped too


@dataclass(frozen=True, slots=True)
class Framework:
    title: str
    distribution: str
    packages: tuple[str, ...]  # how the names of its modules begin
    runs: tuple[Methods, ...]
    tools: tuple[Methods, ...]
    # For each class of tool, as "module:Class", the name by which a model knows an instance.
    tool_classes: Mapping[str, Callable[[Any], str | None]] = field(default_factory=dict)
    others: tuple[Methods, ...] = ()
    set_up: Mapping[str, Callable[[ModuleType], None]] = field(default_factory=dict)  # by module
    is_theirs: Callable[[], bool] = lambda: True  # for a framework whose modules have everyday names

    @property
    def module(self) -> str:
        """A module that every installation has."""
        return _module_of((self.tools or self.runs)[0].place)


def install(framework: Framework, on_fault: Callable[[Exception], None]) -> None:
    """Imports nothing. Each part is put in place when the program imports its module."""
    wrapped: list[Methods] = []

    def has_tool_door() -> bool:
        imported = [each for each in framework.tools if _module_of(each.place) in sys.modules]
        return bool(imported) and all(each in wrapped for each in imported)

    tools = ToolObjects(framework.packages, has_tool_door)
    tool_coverage.frameworks.append(tools)

    def wrap(methods: Methods, owner: Any) -> None:
        _wrap_methods(owner, methods, tools)
        wrapped.append(methods)

    def on_import(place: str, action: Callable[[Any], None]) -> None:
        def hook(module: ModuleType) -> None:
            _, _, name = place.partition(":")
            try:
                if framework.is_theirs():
                    action(getattr(module, name) if name else module)
            except Exception as fault:
                on_fault(fault)

        when_imported(_module_of(place), hook)

    for methods in (*framework.runs, *framework.tools, *framework.others):
        on_import(methods.place, functools.partial(wrap, methods))
    for place, namer in framework.tool_classes.items():
        on_import(place, functools.partial(_add_class, tools, namer))
    for place, set_up in framework.set_up.items():
        on_import(place, set_up)


def _module_of(place: str) -> str:
    return place.partition(":")[0]


def _add_class(tools: ToolObjects, namer: Callable[[Any], str | None], kind: type) -> None:
    tools.classes[kind] = namer


def _wrap_methods(owner: Any, methods: Methods, tools: ToolObjects) -> None:
    if not methods.overridden:
        for name in methods.names:
            _wrap(owner, name, methods.wrap, tools)
        return

    def wrap_overrides(kind: type) -> None:
        for name in methods.names:
            method = inspect.getattr_static(kind, name, None)
            if method is not None and getattr(method, _WRAPPER, None) is not method:
                _wrap(kind, name, methods.wrap, tools)

    if not any(hasattr(owner, name) for name in methods.names):
        raise AttributeError(f"{methods.place} has no {methods.names[0]}")
    for kind in with_subclasses(owner):
        wrap_overrides(kind)
    _on_subclass(owner, wrap_overrides)


def _wrap(owner: Any, name: str, wrap: Wrap, tools: ToolObjects) -> None:
    method = inspect.getattr_static(owner, name)
    binding = type(method) if type(method) in (classmethod, staticmethod) else None
    wrapper = wrap(method.__func__ if binding else getattr(owner, name), tools)
    setattr(wrapper, _WRAPPER, wrapper)  # `functools.wraps` copies it, so it says which function it is about
    setattr(owner, name, binding(wrapper) if binding else wrapper)


def _on_subclass(base: Any, action: Callable[[type], None]) -> None:
    own = vars(base).get("__init_subclass__")

    def __init_subclass__(cls: Any, /, **options: Any) -> None:
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**options)
        with suppress_internal_errors:
            action(cls)

    base.__init_subclass__ = classmethod(__init_subclass__)

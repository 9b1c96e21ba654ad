"""The `@agent` decorator, and the span of a run."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from tracegrade._tracing.agent_runs import AgentRun
from tracegrade._tracing.arguments import argument_reader
from tracegrade._tracing.content import policy
from tracegrade._tracing.operations import Arguments, Keywords, Operation, traced

F = TypeVar("F", bound=Callable[..., Any])

_REQUEST_NAMES = ("input", "message", "user_message", "user_input", "question", "query", "prompt", "task", "messages")


@overload
def agent(function: F, /) -> F: ...
@overload
def agent(*, name: str | None = None) -> Callable[[F], F]: ...
def agent(function: Any = None, /, *, name: str | None = None) -> Any:
    """Trace each call as one run, or as a sub-agent when it is called inside another."""
    if function is None:
        return lambda function: _trace_agent(function, name)
    return _trace_agent(function, name)


def _trace_agent(function: Any, name: str | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_trace_agent(function.__func__, name))
    if not callable(function) or inspect.isclass(function):
        raise TypeError('@tracegrade.agent goes on a function or method. To name it, write agent(name="...")')
    read_arguments = argument_reader(function)
    agent_name = name or _default_name(function)

    def begin(args: Arguments, kwargs: Keywords) -> Operation:
        return AgentRun(agent_name, _request(read_arguments(args, kwargs)))

    return traced(function, begin)


def _default_name(function: object) -> str:
    """`Advisor.run` is the agent `Advisor`."""
    owner, _, name = getattr(function, "__qualname__", type(function).__name__).rpartition(".")
    owner = owner.rpartition(".")[2]
    return owner if name in ("run", "arun", "invoke", "ainvoke", "__call__") and owner.isidentifier() else name


def _request(arguments: Mapping[str, object]) -> object:
    for name in _REQUEST_NAMES:
        if name in arguments:
            return arguments[name]
    texts = [value for name, value in arguments.items() if isinstance(value, str) and not name.endswith("id")]
    if len(texts) == 1:
        # A lone argument is shown without its name, which must not let a password through.
        name = next(name for name, value in arguments.items() if value is texts[0])
        return policy.masker.mask_value(texts[0][: policy.limit * 2], name)
    return arguments or None

"""Microsoft Agent Framework."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Function, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door, text_or_none
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door
from tracegrade._shared.errors import LimitExceeded
from tracegrade._shared.values import parsed
from tracegrade._tracing.tool_calls import Outcome, ToolUse


def _run(
    agent: Any, messages: Any = None, *, stream: bool = False, session: Any = None, **_: object
) -> RunStart | None:
    if stream:
        return None  # the work is done as the stream is read, under the framework's own span
    last = messages[-1] if isinstance(messages, list | tuple) and messages else messages
    return RunStart(
        agent,
        agent.name,
        text_or_none(getattr(last, "text", last)),
        getattr(session, "session_id", None),
        answer=lambda response: text_or_none(response.messages[-1].text) if response.messages else None,
        held_back=_held_back,
    )


def _raising_limits(run: Function, _: object) -> Function:
    """A stream wraps the errors of its model calls, `LimitExceeded` too."""

    @functools.wraps(run)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        return result.with_pull_context_manager(_unwrapping) if hasattr(result, "with_pull_context_manager") else result

    return wrapper


@contextmanager
def _unwrapping() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error.__cause__, LimitExceeded):
            raise error.__cause__ from None
        raise


def _held_back(response: Any) -> Iterator[ToolUse]:
    for request in response.user_input_requests:
        if call := request.function_call:
            yield ToolUse(call.name, parsed(call.arguments or {}), call.call_id)


def _tool(tool: Any, /, *args: object, **kwargs: object) -> FrameworkUse:
    positional = zip(tool.parameters().get("properties", ()), args, strict=False) if args else ()
    arguments = {name: value for name, value in (*positional, *kwargs.items()) if name != tool._context_parameter_name}
    use = FrameworkUse(tool.name, arguments, steers=defined_in(tool.func, "agent_framework_orchestrations"))
    use.outcome = _outcome
    if inspect.iscoroutinefunction(tool.func):
        use.as_result = _awaitable
    return use


async def _awaitable(result: object) -> object:
    return result


def _outcome(result: object) -> Outcome:
    """A tool, and every MCP tool, may return a list of the framework's `Content`."""
    is_content = isinstance(result, list) and all(defined_in(type(item), "agent_framework.") for item in result)
    texts = [item.text or f"<{item.type}>" for item in result] if isinstance(result, list) and is_content else None
    return Outcome("\n".join(texts) if texts else result)


_TOOL = "agent_framework._tools:FunctionTool"

FRAMEWORK = Framework(
    "Microsoft Agent Framework",
    "agent-framework-core",
    packages=("agent_framework",),
    runs=(Methods("agent_framework._agents:Agent", ("run",), run_door(_run)),),
    tools=(Methods(_TOOL, ("__call__",), tool_door(_tool)),),
    others=(Methods("agent_framework._agents:Agent", ("run",), _raising_limits),),
    tool_classes={_TOOL: lambda tool: None if tool.declaration_only else tool.name},
)

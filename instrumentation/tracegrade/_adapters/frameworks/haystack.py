"""Haystack."""

import sys
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, tool_door


def _agent(agent: object, messages: Any = (), *_: object, **__: object) -> RunStart:
    request = next((message.text for message in reversed(messages or ()) if message.role == "user"), None)
    return RunStart(agent, None, request, answer=lambda result: getattr(result.get("last_message"), "text", None))


def _pipeline(pipeline: object, *_: object, **__: object) -> RunStart:
    """Its inputs and outputs are by component, so the request and the answer are left to the model calls."""
    return RunStart(pipeline, None, answer=lambda _: None, is_step=True)


def _tool(tool: Any, /, **kwargs: object) -> FrameworkUse:
    def as_error(error: Exception) -> object:
        kind = sys.modules["haystack.tools.errors"].ToolInvocationError
        raise kind(f"Failed to invoke Tool `{tool.name}`. Error: {error}", tool_name=tool.name) from error

    offered = tool.parameters.get("properties", kwargs)  # the rest comes from the agent's state
    arguments = {name: value for name, value in kwargs.items() if name in offered}
    return FrameworkUse(tool.name, arguments, as_error=as_error)


_TOOL = "haystack.tools.tool:Tool"

FRAMEWORK = Framework(
    "Haystack",
    "haystack-ai",
    packages=("haystack",),
    runs=(
        Methods("haystack.components.agents.agent:Agent", ("run", "run_async"), run_door(_agent)),
        Methods("haystack.core.pipeline.pipeline:Pipeline", ("run", "run_async"), run_door(_pipeline), overridden=True),
    ),
    tools=(Methods(_TOOL, ("invoke", "invoke_async"), tool_door(_tool), overridden=True),),
    tool_classes={_TOOL: lambda tool: tool.name},
)

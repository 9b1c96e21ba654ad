"""Pydantic AI, whose own tracing of runs follows the conventions and only needs switching on."""

import sys
from types import ModuleType
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, raising_as, tool_door
from tracegrade._tracing.tracer import adopted_scopes

_INNER_TOOLSETS = ("wrapped", "toolsets", "toolset_func")


def _switch_tracing_on(module: ModuleType) -> None:
    if not getattr(module.Agent, "_instrument_default", False):
        module.Agent.instrument_all(module.InstrumentationSettings(include_binary_content=False))
        adopted_scopes.add("pydantic-ai")


def _tool(toolset: Any, name: str, tool_args: object, ctx: Any, tool: Any) -> FrameworkUse:
    """Toolsets wrap each other. Pydantic AI's own wrappers rename a tool or ask for approval, and then pass it on."""
    method = type(toolset).call_tool
    passes_on = defined_in(method, "pydantic_ai.") and any(hasattr(toolset, key) for key in _INNER_TOOLSETS)
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    use = FrameworkUse(
        name,
        tool_args,
        ctx.tool_call_id,
        asks=not passes_on,
        steers=defined_in(tool, "pydantic_ai.toolsets._tool_search"),
        adopts_span=True,
        function=getattr(schema, "function", None),
    )
    if defined_in(method, "pydantic_ai.mcp"):  # a server's errors go to the model, where a function's end the run
        use.as_error = raising_as(sys.modules["pydantic_ai.exceptions"].ModelRetry)
    return use


FRAMEWORK = Framework(
    "Pydantic AI",
    "pydantic-ai-slim",
    packages=("pydantic_ai",),
    runs=(),
    tools=(
        Methods("pydantic_ai.toolsets.abstract:AbstractToolset", ("call_tool",), tool_door(_tool), overridden=True),
    ),
    tool_classes={"pydantic_ai.tools:ToolDefinition": lambda tool: None if tool.kind == "external" else tool.name},
    set_up={"pydantic_ai": _switch_tracing_on},
)

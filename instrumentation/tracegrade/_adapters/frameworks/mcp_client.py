"""MCP clients. The SDK's own span for a tool call has no arguments and no result."""

from types import ModuleType
from typing import Any

from opentelemetry.trace import get_current_span

from tracegrade._adapters.patching import argument, trace_methods
from tracegrade._tracing.operations import Arguments, Keywords
from tracegrade._tracing.tool_calls import ToolCall


class _Call(ToolCall):
    def returned(self, result: Any) -> None:
        blocks = [getattr(block, "text", f"<{block.type}>") for block in getattr(result, "content", ())]
        super().returned("\n".join(blocks) if blocks else getattr(result, "structured_content", None))
        if getattr(result, "is_error", None) or getattr(result, "isError", None):
            self.reported_error()


def install(module: ModuleType) -> None:
    trace_methods(module.ClientSession, ["call_tool"], _begin)


def _begin(args: Arguments, kwargs: Keywords) -> _Call | None:
    name = argument(args, kwargs, 1, "name")
    current = getattr(get_current_span(), "name", "")
    # A framework has a span for this call already, perhaps with the server's name in front.
    if current.startswith("execute_tool ") and current.endswith(name):
        return None
    return _Call(name, argument(args, kwargs, 2, "arguments") or {}, {"gen_ai.tool.type": "extension"})

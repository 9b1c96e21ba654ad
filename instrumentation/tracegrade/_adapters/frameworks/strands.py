"""Strands Agents."""

from collections.abc import Mapping
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door, text_or_none
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door
from tracegrade._shared.json_values import to_text
from tracegrade._shared.messages import result_text
from tracegrade._shared.values import fields_of
from tracegrade._tracing.tool_calls import Outcome

_STRUCTURED_OUTPUT = "strands.tools.structured_output"
_STEERING = ("strands.multiagent", _STRUCTURED_OUTPUT)


def _run(agent: Any, prompt: object = None, *_: object, **__: object) -> RunStart:
    session = getattr(getattr(agent, "_session_manager", None), "session_id", None)
    return RunStart(agent, agent.name, text_or_none(prompt), session, answer=_answer)


def _answer(event: Mapping[str, Any]) -> str | None:
    return text_or_none(str(event["result"]).strip()) if "result" in event else None


def _tool(tool: Any, tool_use: Mapping[str, Any], *_: object, **__: object) -> FrameworkUse:
    call_id, function = tool_use.get("toolUseId"), getattr(tool, "_tool_func", None)

    def as_result(result: object, status: str = "success") -> object:
        return {"toolUseId": call_id, "status": status, "content": [{"text": to_text(result)}]}

    return FrameworkUse(
        tool.tool_name,
        tool_use.get("input", {}),
        call_id,
        aliases=(tool.mcp_tool.name,) if hasattr(tool, "mcp_tool") else (),
        steers=defined_in(type(tool), *_STEERING) or defined_in(function, *_STEERING),
        answers=defined_in(type(tool), _STRUCTURED_OUTPUT),
        is_last=lambda event: type(event).__name__ in ("ToolResultEvent", "ToolInterruptEvent"),
        outcome=_outcome,
        as_result=as_result,
        as_error=lambda error: as_result(f"Error: {error}", "error"),
    )


def _outcome(event: Any) -> Outcome:
    """A tool's last event is its result, bare or in an event of the framework's."""
    if "tool_interrupt_event" in event:
        return Outcome(None, pending=True)
    result = fields_of(getattr(event, "tool_result", event))
    return Outcome(result_text(result.get("content")), result.get("status") == "error")


_TOOL = "strands.types.tools:AgentTool"

FRAMEWORK = Framework(
    "Strands Agents",
    "strands-agents",
    packages=("strands",),
    runs=(Methods("strands.agent.agent:Agent", ("stream_async",), run_door(_run)),),
    tools=(Methods(_TOOL, ("stream",), tool_door(_tool), overridden=True),),
    tool_classes={_TOOL: lambda tool: tool.tool_name},
)

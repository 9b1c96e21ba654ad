"""Google's Agent Development Kit."""

from typing import Any

from opentelemetry.trace import get_current_span

from tracegrade._adapters.frameworks.mcp import stubbed_result
from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, operations, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, changed, defined_in, tool_door
from tracegrade._shared import attribute_names
from tracegrade._shared.values import fields_of
from tracegrade._tracing.tool_calls import Outcome

_STRUCTURED_OUTPUT = "google.adk.tools.set_model_response_tool"
_STEERING = (
    "google.adk.tools.transfer_to_agent_tool",
    "google.adk.tools.exit_loop_tool",
    _STRUCTURED_OUTPUT,
    "google.adk.agents.llm.task",
)


def _run(runner: Any, *, session_id: str | None = None, new_message: Any = None, **_: object) -> RunStart:
    # An agent that runs as a tool gets a session of its own, which is no conversation.
    session = None if defined_in(type(runner), "google.adk.tools") else session_id
    return RunStart(runner, runner.agent.name, _text(new_message), session, answer=_answer)


def _text(content: Any) -> str | None:
    parts = getattr(content, "parts", None) or ()
    return "".join(part.text for part in parts if part.text and not part.thought) or None


def _answer(event: Any) -> str | None:
    return _text(event.content) if event.is_final_response() else None


def _tool(tool: Any, *, args: object, tool_context: Any) -> FrameworkUse:
    call_id, function = getattr(tool_context, "function_call_id", None), getattr(tool, "func", None)

    def outcome(result: Any) -> Outcome:
        goes_on = tool.is_long_running and (result is None or fields_of(result).get("status") == "pending")
        return Outcome(result, pending=goes_on)

    steers = defined_in(type(tool), *_STEERING) or defined_in(function, *_STEERING)
    use = FrameworkUse(tool.name, args, call_id, steers=steers, function=function, outcome=outcome)
    use.answers = defined_in(type(tool), _STRUCTURED_OUTPUT)
    if defined_in(type(tool).run_async, "google.adk.tools.function_tool"):
        use.gated = lambda gate: {0: changed(tool, func=gate(tool.func))}
    elif defined_in(type(tool), "google.adk.tools.mcp_tool"):
        use.aliases = (tool.raw_mcp_tool.name,)
        use.as_result = lambda result: _as_dict(stubbed_result(result))
        use.as_error = lambda error: _as_dict(stubbed_result(str(error), is_error=True))
    return use


def _note_waiting(args: object, kwargs: object) -> None:
    """ADK answers a call that must wait with an error. The span may be its own, opened before the tool's."""
    span = get_current_span()
    if getattr(span, "name", "").startswith("execute_tool "):
        span.set_attribute(attribute_names.PENDING, True)


def _as_dict(result: Any) -> object:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


_REQUESTS = ("request_confirmation", "request_credential")
_TOOL = "google.adk.tools.base_tool:BaseTool"

FRAMEWORK = Framework(
    "Google ADK",
    "google-adk",
    packages=("google.adk",),
    runs=(Methods("google.adk.runners:Runner", ("run_async",), run_door(_run)),),
    tools=(Methods(_TOOL, ("run_async",), tool_door(_tool), overridden=True),),
    others=(Methods("google.adk.agents.context:Context", _REQUESTS, operations(_note_waiting)),),
    tool_classes={_TOOL: lambda tool: tool.name},
)

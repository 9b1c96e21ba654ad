"""AutoGen."""

import sys
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door
from tracegrade._shared.json_values import to_text
from tracegrade._tracing.tool_calls import Outcome


def _run(runner: Any, *, task: object = None, **_: object) -> RunStart:
    last = task[-1] if isinstance(task, list | tuple) and task else task
    return RunStart(runner, getattr(runner, "name", None), getattr(last, "content", last), answer=_answer)


def _answer(result: Any) -> object:
    """Only the `TaskResult` at the end of a stream has messages."""
    messages = getattr(result, "messages", None)
    return getattr(messages[-1], "content", None) if messages else None


def _workbench_tool(
    workbench: object, name: str, arguments: object = None, cancellation_token: object = None, call_id: Any = None
) -> FrameworkUse:
    def as_result(result: object, is_error: bool = False) -> object:
        kinds = sys.modules["autogen_core.tools._workbench"]
        return kinds.ToolResult(name=name, result=[kinds.TextResultContent(content=to_text(result))], is_error=is_error)

    return FrameworkUse(
        name,
        arguments or {},
        call_id,
        outcome=lambda result: Outcome(result.to_text(), result.is_error),
        is_last=lambda item: getattr(item, "type", None) == "ToolResult",
        as_result=as_result,
        as_error=lambda error: as_result(str(error), is_error=True),
    )


def _tool(tool: Any, args: object, cancellation_token: object = None, call_id: Any = None) -> FrameworkUse:
    steers = defined_in(getattr(tool, "_func", None), "autogen_agentchat.base._handoff")
    return FrameworkUse(tool.name, args, call_id, steers=steers)


_TOOL = "autogen_core.tools._base:BaseTool"
_RUN_METHODS = ("run", "run_stream")

FRAMEWORK = Framework(
    "AutoGen",
    "autogen-core",
    packages=("autogen_",),
    runs=(
        Methods("autogen_agentchat.agents._base_chat_agent:BaseChatAgent", _RUN_METHODS, run_door(_run)),
        Methods("autogen_agentchat.teams._group_chat._base_group_chat:BaseGroupChat", _RUN_METHODS, run_door(_run)),
    ),
    tools=(
        Methods(_TOOL, ("run_json", "run_json_stream"), tool_door(_tool), overridden=True),
        Methods(
            "autogen_core.tools._workbench:Workbench",
            ("call_tool", "call_tool_stream"),
            tool_door(_workbench_tool),
            overridden=True,
        ),
    ),
    tool_classes={_TOOL: lambda tool: tool.name},
)

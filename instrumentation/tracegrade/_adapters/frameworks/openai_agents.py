"""The OpenAI Agents SDK. Its own tracing is not used: teams switch that off to stop its uploads."""

import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from opentelemetry.trace import Span, get_current_span

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import FrameworkRun, RunStart, current_run, operations, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, Gate, changed, tool_door
from tracegrade._adapters.patching import argument
from tracegrade._shared.json_values import to_text
from tracegrade._shared.values import fields_of, parsed
from tracegrade._tracing.agent_runs import AgentRun
from tracegrade._tracing.operations import Arguments, Keywords, Operation
from tracegrade._tracing.tool_calls import Outcome, ToolUse
from tracegrade._tracing.tool_coverage import ToolObjects
from tracegrade._tracing.tracer import mark_failed

_ACTIONS = "agents.run_internal.tool_actions"
_EDITS = ("create_file", "update_file", "delete_file")


class _Run(FrameworkRun):
    def __init__(self, start: RunStart, tools: ToolObjects) -> None:
        super().__init__(start, tools)
        self._active = start.name
        self._delegate: AgentRun | None = None

    def span_for(self, agent: str) -> Span:
        """After a handoff, one sub-agent span holds the turns until the next."""
        if agent != self._active:
            self._end_delegate()
            self._active = agent
            self._delegate = None if agent == self.start.name else AgentRun(agent, None)
        return (self._delegate or self).span

    def close(self) -> None:
        self._end_delegate()
        super().close()

    def _end_delegate(self) -> None:
        if self._delegate:
            self._delegate.finish()


class _Turn(Operation):
    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        """The span outlives the turn."""


def _begin_turn(args: Arguments, kwargs: Keywords) -> _Turn | None:
    run = current_run()
    if not isinstance(run, _Run):
        return None
    return _Turn(run.span_for(argument(args, kwargs, 1, "bindings").public_agent.name))


def _run(_: object, starting_agent: Any, input: object, **options: Any) -> RunStart:
    sources = ((options.get("session"), "session_id"), (options.get("run_config"), "group_id"))
    session = next(filter(None, (getattr(*source, None) for source in sources)), options.get("conversation_id"))
    return RunStart(
        starting_agent,
        starting_agent.name,
        input if isinstance(input, str | list) else None,  # else the state of a run that is resumed
        session,
        answer=lambda result: result.final_output,
        failure=lambda result: repr(error) if (error := getattr(result, "_stored_exception", None)) else None,
        held_back=_held_back,
        task=lambda result: getattr(result, "run_loop_task", None),
    )


def _held_back(result: Any) -> Iterator[ToolUse]:
    for item in result.interruptions:
        # The other kinds of tool have a span already, and a sub-agent's calls are in its own run.
        if fields_of(item.raw_item).get("type") == "function_call" and item.agent is result.last_agent:
            yield ToolUse(item.name, parsed(item.arguments or {}), item.call_id)


def _function_tool(*, function_tool: Any, context: Any, arguments: str, **_: object) -> FrameworkUse:
    invoker = function_tool.on_invoke_tool
    words_errors = hasattr(invoker, "_invoke_tool_impl")

    def gated(gate: Gate) -> dict[str, object]:
        inner = changed(invoker, _invoke_tool_impl=gate(invoker._invoke_tool_impl))
        return {"function_tool": changed(function_tool, on_invoke_tool=inner)}

    return FrameworkUse(
        function_tool.name,
        parsed(arguments or {}),
        context.tool_call_id,
        function=getattr(function_tool, "__wrapped__", None),
        gated=gated if words_errors else None,
        outcome=lambda result: Outcome(result.output),
        as_result=(lambda result: result) if words_errors else _invocation_result,
    )


def _invocation_result(output: object) -> object:
    return sys.modules["agents.tool"]._FunctionToolInvocationResult(output)


def _note_failure(args: Arguments, kwargs: Keywords) -> None:
    """The SDK turns a tool's exception into ordinary text for the model."""
    span = get_current_span()
    if getattr(span, "name", None) == f"execute_tool {kwargs['function_tool'].name}":
        mark_failed(span, kwargs["error"])


def _handoff(*, run_handoffs: list[Any], **_: object) -> FrameworkUse:
    call = run_handoffs[0].tool_call
    return FrameworkUse(
        call.name, parsed(call.arguments or {}), call.call_id, steers=True, outcome=lambda _: Outcome("")
    )


def _built_in(field: str, work: str, gate_work: Callable[[Any, Gate], object] | None = None) -> Callable[..., Any]:
    """For a tool that the SDK defines and the program runs. `field` names it in a call, and `work` its function."""

    def read(_: type, *, call: Any, **__: object) -> FrameworkUse:
        tool, asked = getattr(call, field), fields_of(call.tool_call)

        def gated(gate: Gate) -> dict[str, object]:
            inner = gate_work(getattr(tool, work), gate) if gate_work else gate(getattr(tool, work))
            return {"call": changed(call, **{field: changed(tool, **{work: inner})})}

        given = asked.get("action") or asked.get("operation") or asked.get("operations") or asked.get("input")
        arguments = {key: value for key, value in fields_of(given).items() if value is not None} or {"input": given}
        return FrameworkUse(
            tool.name, arguments, asked.get("call_id"), gated=gated, outcome=_item_outcome, as_result=to_text
        )

    return read


def _gated_editor(editor: object, gate: Gate) -> object:
    return SimpleNamespace(**{name: gate(getattr(editor, name)) for name in _EDITS if hasattr(editor, name)})


def _item_outcome(item: Any) -> Outcome:
    if item.type == "tool_approval_item":
        return Outcome(None, pending=True)
    raw = fields_of(item.raw_item)
    commands = raw["output"] if raw.get("type") == "shell_call_output" else ()
    endings = [fields_of(fields_of(command).get("outcome")) for command in commands]
    failed = any(ending.get("type") == "timeout" or ending.get("exit_code") for ending in endings)
    return Outcome(item.output, failed or raw.get("status") == "failed")


def _computer(_: type, computer: object, tool_call: Any) -> FrameworkUse:
    asked = fields_of(tool_call)
    return FrameworkUse(
        "computer",
        fields_of(asked.get("action")) or {"actions": asked.get("actions")},
        asked.get("call_id"),
        aliases=("computer_use_preview",),
        outcome=lambda _: Outcome("<screenshot>"),
        as_result=to_text,
    )


def _name(tool: Any) -> str:
    return str(tool.name)


FRAMEWORK = Framework(
    "OpenAI Agents SDK",
    "openai-agents",
    packages=("agents.run_internal", "agents.models", "agents.extensions"),
    runs=(Methods("agents.run:AgentRunner", ("run", "run_streamed"), run_door(_run, _Run)),),
    tools=(
        Methods(
            "agents.run_internal.tool_execution", ("_invoke_function_tool_with_metadata",), tool_door(_function_tool)
        ),
        Methods(f"{_ACTIONS}:ShellAction", ("execute",), tool_door(_built_in("shell_tool", "executor"))),
        Methods(f"{_ACTIONS}:LocalShellAction", ("execute",), tool_door(_built_in("local_shell_tool", "executor"))),
        Methods(f"{_ACTIONS}:CustomToolAction", ("execute",), tool_door(_built_in("custom_tool", "on_invoke_tool"))),
        Methods(
            f"{_ACTIONS}:ApplyPatchAction",
            ("execute",),
            tool_door(_built_in("apply_patch_tool", "editor", _gated_editor)),
        ),
        Methods(f"{_ACTIONS}:ComputerAction", ("_execute_action_and_capture",), tool_door(_computer)),
    ),
    tool_classes={
        **{f"agents.tool:{kind}Tool": _name for kind in ("Function", "Shell", "LocalShell", "Custom", "ApplyPatch")},
        "agents.tool:ComputerTool": lambda _: "computer",
        "agents.handoffs:Handoff": lambda handoff: handoff.tool_name,
    },
    others=(
        Methods("agents.tool", ("maybe_invoke_function_tool_failure_error_function",), operations(_note_failure)),
        Methods("agents.run", ("run_single_turn",), operations(_begin_turn)),
        Methods("agents.run_internal.run_loop", ("run_single_turn_streamed",), operations(_begin_turn)),
        Methods("agents.run_internal.turn_resolution", ("execute_handoffs",), tool_door(_handoff)),
    ),
    is_theirs=lambda: "agents.tool_context" in sys.modules,  # a program may have its own package called `agents`
)

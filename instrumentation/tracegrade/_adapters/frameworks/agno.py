"""Agno."""

import inspect
from collections.abc import Iterator
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, Gate, changed, defined_in, tool_door
from tracegrade._tracing.operations import Operation, conclude
from tracegrade._tracing.tool_calls import Outcome, ToolUse

_RUN_METHODS = ("run", "arun", "continue_run", "acontinue_run")
_WHOLE_RESULTS = ("RunOutput", "TeamRunOutput", "WorkflowRunOutput")


def _run(
    agent: Any, input: object = None, *_: object, session_id: str | None = None, **options: Any
) -> RunStart | None:
    if options.get("background"):
        return None  # it returns before it has begun
    request = None if type(input).__name__ in _WHOLE_RESULTS else input
    session = session_id or agent.session_id
    return RunStart(agent, agent.name, request, session, answer=_answer, failure=_failure, held_back=_held_back)


def _answer(result: Any) -> object:
    """Streamed events are no answer, and a run that waits for a person has only Agno's words about that."""
    is_whole = type(result).__name__ in _WHOLE_RESULTS
    return result.content if is_whole and not getattr(result, "is_paused", False) else None


def _failure(result: Any) -> str | None:
    ending = getattr(result, "event", None) or getattr(result, "status", None)
    return str(result.content) if ending in ("ERROR", "RunError", "TeamRunError") else None


def _held_back(result: Any) -> Iterator[ToolUse]:
    for call in (getattr(result, "tools", None) or ()) if getattr(result, "is_paused", False) else ():
        if call.is_paused:
            yield ToolUse(call.tool_name, call.tool_args or {}, call.tool_call_id)


def _tool(call: Any) -> FrameworkUse:
    function = call.function

    def gated(gate: Gate) -> dict[int, object]:
        # Agno reads the outcome from this very object. A stub must not get into the tool's cache.
        call.function = changed(function, entrypoint=gate(function.entrypoint), cache_results=False)
        return {}

    def goes_on(execution: Any, operation: Operation) -> bool:
        """A tool that is a generator works only when Agno reads it."""
        if is_stream := inspect.isgenerator(execution.result) or inspect.isasyncgen(execution.result):
            use.outcome = _streamed_outcome
            call.result = execution.result = conclude(operation, execution.result)
        return is_stream

    use = FrameworkUse(
        function.name,
        call.arguments or {},
        call.call_id,
        steers=defined_in(function.entrypoint, "agno.team."),
        function=function.entrypoint,
        gated=gated,
        goes_on=goes_on,
        outcome=_outcome,
    )
    return use


def _outcome(execution: Any) -> Outcome:
    if execution.status == "failure":
        return Outcome(execution.error, failed=True)
    result = execution.result
    return Outcome(result.content if defined_in(type(result), "agno.tools.function") else result)


def _streamed_outcome(items: Any) -> Outcome:
    """Beside its text, a member of a team yields the events of its run."""
    return Outcome(items if isinstance(items, str) else [each for each in items if not defined_in(type(each), "agno.")])


FRAMEWORK = Framework(
    "Agno",
    "agno",
    packages=("agno",),
    runs=(
        Methods("agno.agent.agent:Agent", _RUN_METHODS, run_door(_run)),
        Methods("agno.team.team:Team", ("run", "arun"), run_door(_run)),
        Methods("agno.workflow.workflow:Workflow", ("run", "arun"), run_door(_run)),
    ),
    tools=(Methods("agno.tools.function:FunctionCall", ("execute", "aexecute"), tool_door(_tool)),),
    tool_classes={"agno.tools.function:Function": lambda tool: None if tool.external_execution else tool.name},
)

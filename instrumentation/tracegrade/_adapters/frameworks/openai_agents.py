"""The OpenAI Agents SDK. Its own tracing is not used: teams switch that off to stop its uploads."""

import asyncio
import sys
from types import ModuleType
from typing import Any

from opentelemetry.context import create_key, get_value, set_value
from opentelemetry.trace import Span, get_current_span

from tracegrade._adapters.patching import argument, trace_methods
from tracegrade._shared.attribute_names import CALL_ID
from tracegrade._shared.values import parsed
from tracegrade._tracing.agent_runs import AgentRun
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.operations import Arguments, Keywords, Operation
from tracegrade._tracing.tool_calls import ToolCall
from tracegrade._tracing.tracer import mark_failed

_RUN = create_key("tracegrade.openai_agents")


class _Run(AgentRun):
    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        sources = ((kwargs.get("session"), "session_id"), (kwargs.get("run_config"), "group_id"))
        session = next(filter(None, (getattr(*source, None) for source in sources)), kwargs.get("conversation_id"))
        self._name = self._active = argument(args, kwargs, 1, "starting_agent").name
        super().__init__(self._name, argument(args, kwargs, 2, "input"), session)
        self._delegate: AgentRun | None = None
        self.context = set_value(_RUN, self, self.context)

    def span_for(self, agent: str) -> Span:
        """After a handoff, one sub-agent span holds the turns until the next."""
        if agent != self._active:
            self._end_delegate()
            self._active = agent
            self._delegate = None if agent == self._name else AgentRun(agent, None)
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
    run = get_value(_RUN)
    if not isinstance(run, _Run):
        return None
    return _Turn(run.span_for(argument(args, kwargs, 1, "bindings").public_agent.name))


class _StreamedRun(_Run):
    """`run_streamed` returns at once, and the run goes on in a task."""

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        task = getattr(result, "run_loop_task", None) or getattr(result, "_run_impl_task", None)
        finish = super().finish

        def done(task: asyncio.Task[Any]) -> None:
            stored = getattr(result, "_stored_exception", None)
            finish(result, asyncio.CancelledError() if task.cancelled() else task.exception() or stored)

        if task is None:
            finish(error=error)
        else:
            with suppress_internal_errors:
                task.add_done_callback(done)


class _Tool(ToolCall):
    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        facts = {CALL_ID: kwargs["context"].tool_call_id}
        super().__init__(kwargs["function_tool"].name, parsed(kwargs["arguments"] or {}), facts)

    def returned(self, result: Any) -> None:
        super().returned(result.output)


def install(module: ModuleType) -> None:
    if not hasattr(module, "Runner") or "agents.tool" not in sys.modules:
        return  # The program's own package called `agents`.
    runner = sys.modules["agents.run"].AgentRunner
    trace_methods(runner, ["run"], _Run)
    trace_methods(runner, ["run_streamed"], _StreamedRun)
    trace_methods(sys.modules["agents.run_internal.tool_execution"], ["_invoke_function_tool_with_metadata"], _Tool)
    trace_methods(sys.modules["agents.tool"], ["maybe_invoke_function_tool_failure_error_function"], _note_failure)
    trace_methods(sys.modules["agents.run"], ["run_single_turn"], _begin_turn)
    trace_methods(sys.modules["agents.run_internal.run_loop"], ["run_single_turn_streamed"], _begin_turn)


def _note_failure(args: Arguments, kwargs: Keywords) -> None:
    """The SDK turns a tool's exception into ordinary text for the model."""
    span = get_current_span()
    if getattr(span, "name", None) == f"execute_tool {kwargs['function_tool'].name}":
        mark_failed(span, kwargs["error"])

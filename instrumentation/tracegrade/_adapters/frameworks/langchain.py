"""LangChain and LangGraph.

Their methods are wrapped, because a callback handler cannot make its span current for the code that runs below it.
"""

import time
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from opentelemetry.context import attach, create_key, detach, get_current, get_value, set_value
from opentelemetry.trace import INVALID_SPAN, get_current_span

from tracegrade._adapters.patching import argument, trace_methods
from tracegrade._shared.attribute_names import CALL_ID
from tracegrade._shared.semconv_messages import convert
from tracegrade._shared.usage import usage_from
from tracegrade._tracing.agent_runs import AgentRun
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import RECORDED_BY_PROVIDER, ModelSpan, Reply
from tracegrade._tracing.operations import Arguments, Keywords, Operation
from tracegrade._tracing.tool_calls import ToolCall

_RUN_METHODS = ("invoke", "ainvoke", "stream", "astream")
_RUNNING = create_key("tracegrade.runnable")


def graphs(module: ModuleType) -> None:
    trace_methods(module.Pregel, _RUN_METHODS, _begin_graph)


def sequences(module: ModuleType) -> None:
    trace_methods(module.RunnableSequence, _RUN_METHODS, _begin_chain)


def chains(module: ModuleType) -> None:
    trace_methods(module.Chain, ("invoke", "ainvoke"), _begin_chain)


def tools(module: ModuleType) -> None:
    trace_methods(module.BaseTool, ("run", "arun"), _Tool)


def models(module: ModuleType) -> None:
    methods = ("_generate_with_cache", "_agenerate_with_cache", "stream", "astream")
    trace_methods(
        module.BaseChatModel,
        methods,
        lambda *call: None if get_value(RECORDED_BY_PROVIDER) is not None else _Model(*call),
    )


class _Run(AgentRun):
    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        configured = (argument(args, kwargs, 2, "config") or {}).get("configurable") or {}
        session = configured.get("thread_id", configured.get("session_id"))
        super().__init__(args[0].get_name(), argument(args, kwargs, 1, "input"), session)
        self.context = set_value(_RUNNING, (args[0], self.span), self.context)

    def yielded(self, item: object) -> None:
        if isinstance(item, str):
            super().yielded(item)

    def streamed(self) -> object:
        # Streamed states and events are no answer. Readers then take the last model reply.
        return "".join(self.items) or None


def _begin_graph(args: Arguments, kwargs: Keywords) -> Operation | None:
    running = get_value(_RUNNING)
    # `invoke` calls `stream` on the same graph.
    if isinstance(running, tuple) and running[0] is args[0] and running[1] is get_current_span():
        return None
    return _Run(args, kwargs)


def _begin_chain(args: Arguments, kwargs: Keywords) -> Operation | None:
    """A chain is a step of whatever runs it, and a run only by itself."""
    is_model_step = any(
        hasattr(getattr(step, "bound", step), "bind_tools") for step in getattr(args[0], "steps", ())[-1:]
    )
    # `prompt | model` is usually one turn of a hand-written loop, which its messages hold together.
    return None if is_model_step or get_current_span().get_span_context().is_valid else _Run(args, kwargs)


class _Tool(ToolCall):
    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        tool, arguments = args[0], argument(args, kwargs, 1, "tool_input")
        if not isinstance(arguments, Mapping):
            arguments = {next(iter(tool.args), "input"): arguments}
        elif hasattr(tool, "_filter_injected_args"):
            arguments = tool._filter_injected_args(arguments)
        call_id = kwargs.get("tool_call_id")
        super().__init__(tool.name, arguments, {CALL_ID: call_id} if call_id else {})

    def returned(self, result: Any) -> None:
        is_message = getattr(result, "type", None) == "tool"
        super().returned(result.content if is_message else result)
        if is_message and result.status == "error":
            self.reported_error()


class _Model(Operation):
    """Records a call afterwards, and only if no provider adapter saw it: Bedrock, Ollama, a model of your own."""

    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        super().__init__(INVALID_SPAN)
        self._model = args[0]
        self._prompt = argument(args, kwargs, 1, "input") or kwargs.get("messages")
        self._started = time.time_ns()
        self._recorded_by_provider: list[object] = []
        self._outside = get_current()
        self.context = set_value(RECORDED_BY_PROVIDER, self._recorded_by_provider)

    def yielded(self, item: object) -> None:
        if not self._recorded_by_provider:
            self.items.append(item)

    def streamed(self) -> object:
        return self.items[0] + self.items[1:] if self.items else None

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        if self._recorded_by_provider:
            return
        token = attach(self._outside)
        with suppress_internal_errors:
            message = result.generations[0].message if hasattr(result, "generations") else result
            # LangChain marks an answer from its own cache with a cost of zero.
            if (getattr(message, "usage_metadata", None) or {}).get("total_cost") != 0:
                known = self._model._get_ls_params()
                prompt = convert(self._model._convert_input(self._prompt).to_messages())
                span = ModelSpan(known.get("ls_model_name"), known.get("ls_provider"), prompt, started=self._started)
                span.end(_reply(message) if message is not None else Reply(), error)
        detach(token)


def _reply(message: Any) -> Reply:
    model = message.response_metadata.get("model_name")
    return Reply(convert(message), model=model, usage=usage_from(message.usage_metadata))

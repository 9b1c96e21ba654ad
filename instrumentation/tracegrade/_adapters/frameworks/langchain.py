"""LangChain and LangGraph.

Their methods are wrapped, because a callback handler cannot make its span current for the code that runs below it.
"""

import sys
from collections.abc import Mapping
from typing import Any

from tracegrade._adapters.frameworks.langchain_models import begin_model_call
from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, operations, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, changed, raising_as, tool_door
from tracegrade._tracing.tool_calls import Outcome

_MODEL_METHODS = ("_generate_with_cache", "_agenerate_with_cache", "stream", "astream")


def _run(runnable: Any, input: object = None, config: Any = None, *_: object, **__: object) -> RunStart:
    configured = (config or {}).get("configurable") or {}
    return RunStart(runnable, runnable.get_name(), input, configured.get("thread_id", configured.get("session_id")))


def _stream(*args: Any, **kwargs: Any) -> RunStart:
    start = _run(*args, **kwargs)
    start.answer = lambda _: None  # streamed states and events are no answer
    return start


def _step(start: RunStart) -> RunStart | None:
    last_step = getattr(start.agent, "steps", ())[-1:]
    start.is_step = True
    # `prompt | model` is usually one turn of a hand-written loop, which its messages hold together.
    return None if any(hasattr(getattr(step, "bound", step), "bind_tools") for step in last_step) else start


def _tool(tool: Any, tool_input: Any, *_: object, tool_call_id: str | None = None, **__: object) -> FrameworkUse:
    if not isinstance(tool_input, Mapping):
        tool_input = {next(iter(tool.args), "input"): tool_input}
    elif hasattr(tool, "_filter_injected_args"):
        tool_input = tool._filter_injected_args(tool_input)
    has_artifact = tool.response_format == "content_and_artifact"
    functions = [function for name in ("func", "coroutine") if (function := getattr(tool, name, None))]
    return FrameworkUse(
        tool.name,
        tool_input,
        tool_call_id,
        function=functions[0] if len(functions) == 1 and not has_artifact else None,
        gated=lambda gate: {0: changed(tool, _run=gate(tool._run), _arun=gate(tool._arun))},
        outcome=_outcome,
        as_result=lambda result: (result, None) if has_artifact else result,
        as_error=raising_as(sys.modules["langchain_core.tools.base"].ToolException),
    )


def _outcome(result: Any) -> Outcome:
    is_message = getattr(result, "type", None) == "tool"
    return Outcome(result.content, result.status == "error") if is_message else Outcome(result)


_whole_chain = run_door(lambda *args, **kwargs: _step(_run(*args, **kwargs)))
_streamed_chain = run_door(lambda *args, **kwargs: _step(_stream(*args, **kwargs)))

LANGCHAIN = Framework(
    "LangChain",
    "langchain-core",
    packages=("langchain", "langgraph"),
    runs=(
        Methods("langchain_core.runnables.base:RunnableSequence", ("invoke", "ainvoke"), _whole_chain),
        Methods("langchain_core.runnables.base:RunnableSequence", ("stream", "astream"), _streamed_chain),
        Methods("langchain_classic.chains.base:Chain", ("invoke", "ainvoke"), _whole_chain),
    ),
    tools=(Methods("langchain_core.tools.base:BaseTool", ("run", "arun"), tool_door(_tool)),),
    tool_classes={"langchain_core.tools.base:BaseTool": lambda tool: tool.name},
    others=(
        Methods(
            "langchain_core.language_models.chat_models:BaseChatModel", _MODEL_METHODS, operations(begin_model_call)
        ),
    ),
)

LANGGRAPH = Framework(
    "LangGraph",
    "langgraph",
    packages=("langgraph",),
    runs=(
        Methods("langgraph.pregel.main:Pregel", ("invoke", "ainvoke"), run_door(_run)),
        Methods("langgraph.pregel.main:Pregel", ("stream", "astream"), run_door(_stream)),
    ),
    tools=(),  # they are LangChain's
)

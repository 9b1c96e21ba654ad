"""Semantic Kernel."""

from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door, text_or_none
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, Gate, changed, defined_in, tool_door
from tracegrade._tracing.tool_calls import Outcome

_INJECTED = ("kernel", "service", "execution_settings", "arguments")


def _run(agent: Any, messages: Any = None, *, thread: Any = None, **_: object) -> RunStart:
    last = messages[-1] if isinstance(messages, list) and messages else messages
    request = text_or_none(getattr(last, "content", last))
    return RunStart(agent, agent.name, request, getattr(thread, "_id", None), answer=_answer)


def _answer(item: Any) -> str | None:
    message = getattr(item, "message", item)
    return None if hasattr(message, "choice_index") else text_or_none(message.content)  # a chunk has an index


def _tool(function: Any, context: Any) -> FrameworkUse:
    names = [each.name for each in function.parameters if each.name not in _INJECTED]

    def gated(gate: Gate) -> dict[int, object]:
        streaming = function.stream_method and gate(function.stream_method)
        return {0: changed(function, method=gate(function.method), stream_method=streaming)}

    return FrameworkUse(
        function.fully_qualified_name,
        {name: context.arguments[name] for name in names if name in context.arguments},
        aliases=(function.name,),
        steers=defined_in(getattr(function.method, "func", function.method), "semantic_kernel.agents.orchestration"),
        gated=gated,
        outcome=lambda _: Outcome(getattr(context.result, "value", None)),
    )


_TOOL = "semantic_kernel.functions.kernel_function_from_method:KernelFunctionFromMethod"

FRAMEWORK = Framework(
    "Semantic Kernel",
    "semantic-kernel",
    packages=("semantic_kernel",),
    runs=(
        Methods(
            "semantic_kernel.agents.agent:Agent",
            ("get_response", "invoke", "invoke_stream"),
            run_door(_run),
            overridden=True,
        ),
    ),
    tools=(Methods(_TOOL, ("_invoke_internal", "_invoke_internal_stream"), tool_door(_tool)),),
    tool_classes={"semantic_kernel.functions.kernel_function:KernelFunction": lambda tool: tool.fully_qualified_name},
)

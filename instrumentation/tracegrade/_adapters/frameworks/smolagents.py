"""Hugging Face's smolagents."""

from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door


def _run(agent: Any, task: object, *_: object, **__: object) -> RunStart:
    return RunStart(agent, agent.name, task, answer=_answer)


def _answer(result: Any) -> object:
    """The result is the answer itself, unless it is one of the framework's own objects."""
    if type(result).__name__ in ("RunResult", "FinalAnswerStep"):
        return result.output
    return None if defined_in(type(result), "smolagents.memory", "smolagents.agents", "smolagents.models") else result


def _tool(tool: Any, /, *args: object, sanitize_inputs_outputs: bool = False, **kwargs: object) -> FrameworkUse:
    if len(args) == 1 and not kwargs and isinstance(args[0], dict) and args[0].keys() <= tool.inputs.keys():
        arguments = args[0]
    else:
        arguments = {**dict(zip(tool.inputs, args, strict=False)), **kwargs}
    return FrameworkUse(tool.name, arguments, steers=tool.name == "final_answer")


def _managed_agent(agent: Any, task: object, **options: object) -> FrameworkUse | None:
    return FrameworkUse(agent.name, {"task": task, **options}) if agent.name else None


_AGENT = "smolagents.agents:MultiStepAgent"
_TOOL = "smolagents.tools:Tool"

FRAMEWORK = Framework(
    "smolagents",
    "smolagents",
    packages=("smolagents",),
    runs=(Methods(_AGENT, ("run",), run_door(_run)),),
    tools=(
        Methods(_TOOL, ("__call__",), tool_door(_tool), overridden=True),
        Methods(_AGENT, ("__call__",), tool_door(_managed_agent)),
    ),
    tool_classes={_TOOL: lambda tool: tool.name, _AGENT: lambda agent: agent.name},
)

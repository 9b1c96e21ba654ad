"""DSPy."""

from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door

# What DSPy's modules add to the outputs that the program asked for.
_ADDED_FIELDS = ("history", "termination_reason", "trajectory", "reasoning", "final_reasoning")


def _run(module: Any, /, *args: object, **inputs: object) -> RunStart:
    given = [*args, *(value for name, value in inputs.items() if name not in _ADDED_FIELDS)]
    request = given[0] if len(given) == 1 else inputs or given
    return RunStart(module, None, request, answer=_answer, is_step=not hasattr(module, "tools"))


def _answer(prediction: Any) -> object:
    if not defined_in(type(prediction), "dspy.primitives"):
        return prediction
    outputs = {name: value for name, value in prediction.items() if name not in _ADDED_FIELDS}
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs or None


def _tool(tool: Any, /, **kwargs: object) -> FrameworkUse:
    ends = defined_in(tool.func, "dspy.predict.react")
    return FrameworkUse(tool.name, kwargs, steers=ends, answers=ends, function=tool.func)


_TOOL = "dspy.adapters.types.tool:Tool"

FRAMEWORK = Framework(
    "DSPy",
    "dspy",
    packages=("dspy",),
    runs=(Methods("dspy.primitives.module:Module", ("__call__", "acall"), run_door(_run)),),
    tools=(Methods(_TOOL, ("__call__", "acall"), tool_door(_tool)),),
    tool_classes={_TOOL: lambda tool: tool.name},
)

"""LlamaIndex."""

import sys
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door
from tracegrade._shared.json_values import to_text
from tracegrade._tracing.tool_calls import Outcome


def _workflow(workflow: Any, ctx: object = None, start_event: Any = None, **inputs: object) -> RunStart:
    request = getattr(start_event, "user_msg", None) or {name: inputs[name] for name in inputs.keys() - {"run_id"}}
    return RunStart(
        workflow,
        getattr(workflow, "name", None),
        getattr(request, "content", request) or None,
        answer=_answer,
        task=lambda handler: handler._result_task,
    )


def _answer(handler: Any) -> object:
    result = getattr(handler.get_stop_event(), "result", None)
    response = getattr(result, "response", result)
    return getattr(response, "content", response)


def _step(agent: Any, *_: object, **__: object) -> RunStart:
    """In a workflow of several agents, this says whose turn it is."""
    return RunStart(agent, agent.name, answer=lambda _: None)


def _tool(tool: Any, /, *args: object, **kwargs: object) -> FrameworkUse:
    name = _name(tool)
    positional = zip(tool.metadata.get_parameters_dict().get("properties", ()), args, strict=False) if args else ()
    injected = (getattr(tool, "ctx_param_name", None), *getattr(tool, "partial_params", ()))
    arguments = {key: value for key, value in (*positional, *kwargs.items()) if key not in injected}

    def as_result(result: object) -> object:
        kind = sys.modules["llama_index.core.tools.types"].ToolOutput
        return kind(tool_name=name, content=to_text(result), raw_input=arguments, raw_output=result)

    steers = defined_in(getattr(tool, "_real_fn", None), "llama_index.core.agent.workflow")
    return FrameworkUse(name, arguments, steers=steers, outcome=_outcome, as_result=as_result)


def _outcome(output: Any) -> Outcome:
    raw = getattr(output, "raw_output", output)
    is_plain = isinstance(raw, str | dict) or raw is output
    return Outcome(raw if is_plain else output.content, getattr(output, "is_error", False))


def _name(tool: Any) -> str:
    return str(tool.metadata.name)


_TOOL = "llama_index.core.tools.types:BaseTool"

FRAMEWORK = Framework(
    "LlamaIndex",
    "llama-index-core",
    packages=("llama_index",),
    runs=(
        Methods("workflows.workflow:Workflow", ("run",), run_door(_workflow)),
        Methods(
            "llama_index.core.agent.workflow.base_agent:BaseWorkflowAgent",
            ("take_step",),
            run_door(_step),
            overridden=True,
        ),
    ),
    tools=(Methods(_TOOL, ("__call__", "call", "acall"), tool_door(_tool), overridden=True),),
    tool_classes={_TOOL: _name},
    # A program may have its own package called `workflows`.
    is_theirs=lambda: any(name.startswith("llama_index") for name in list(sys.modules)),
)

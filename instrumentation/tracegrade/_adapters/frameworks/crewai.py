"""CrewAI."""

import sys
from typing import Any

from tracegrade._adapters.frameworks.record import Framework, Methods
from tracegrade._adapters.frameworks.run_door import RunStart, run_door
from tracegrade._adapters.frameworks.tool_door import FrameworkUse, defined_in, tool_door
from tracegrade._shared.values import parsed


def _crew(crew: Any, inputs: object = None, *_: object, **__: object) -> RunStart | None:
    if crew.stream:
        return None  # it returns at once, and calls this method again when its stream is read
    request = inputs or next((task.description for task in crew.tasks), None)
    return RunStart(crew, crew.name, request, answer=_raw)


def _flow(flow: Any, inputs: object = None, *_: object, **__: object) -> RunStart | None:
    if defined_in(type(flow), "crewai.") or getattr(flow, "stream", False):
        return None  # CrewAI builds its own executor and memory from flows
    return RunStart(flow, getattr(flow, "name", None), inputs, answer=lambda result: getattr(result, "raw", result))


def _task(agent: Any, task: Any, *_: object, **__: object) -> RunStart:
    return RunStart(agent, agent.role.strip(), task.description)


def _agent(agent: Any, messages: object, *_: object, **__: object) -> RunStart:
    return RunStart(agent, agent.role.strip(), messages, answer=_raw)


def _raw(output: object) -> object:
    return getattr(output, "raw", None)


def _tool(tool: Any, /, *args: object, **kwargs: object) -> FrameworkUse:
    return _use(tool, {**dict(zip(tool.args_schema.model_fields, args, strict=False)), **kwargs})


def _structured_tool(tool: Any, input: object, *_: object, **__: object) -> FrameworkUse:
    return _use(tool, parsed(input))


def _use(tool: Any, arguments: object) -> FrameworkUse:
    steers = defined_in(type(getattr(tool, "_original_tool", None) or tool), "crewai.tools.agent_tools")
    return FrameworkUse(_name(tool), arguments, aliases=(tool.name,), steers=steers)


def _name(tool: Any) -> str:
    return str(sys.modules["crewai.utilities.string_utils"].sanitize_tool_name(tool.name))


_TOOL = "crewai.tools.base_tool:BaseTool"
_STRUCTURED_TOOL = "crewai.tools.structured_tool:CrewStructuredTool"

FRAMEWORK = Framework(
    "CrewAI",
    "crewai",
    packages=("crewai",),
    runs=(
        Methods("crewai.crew:Crew", ("kickoff", "akickoff"), run_door(_crew)),
        Methods("crewai.flow.flow:Flow", ("kickoff", "kickoff_async"), run_door(_flow)),
        Methods("crewai.agent.core:Agent", ("execute_task", "aexecute_task"), run_door(_task)),
        Methods("crewai.agent.core:Agent", ("kickoff", "kickoff_async"), run_door(_agent)),
    ),
    tools=(
        Methods(_TOOL, ("run", "arun"), tool_door(_tool), overridden=True),
        Methods(_STRUCTURED_TOOL, ("invoke", "ainvoke"), tool_door(_structured_tool)),
    ),
    tool_classes={_TOOL: _name, _STRUCTURED_TOOL: _name},
)

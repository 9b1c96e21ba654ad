"""The span of a run, or of a sub-agent within one."""

import inspect
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import OPERATION
from tracegrade._shared.errors import LimitExceeded
from tracegrade._shared.semconv_messages import last_text
from tracegrade._tracing.content import policy
from tracegrade._tracing.context import identity
from tracegrade._tracing.operations import Operation
from tracegrade._tracing.tool_calls import outside_tool_calls
from tracegrade._tracing.tracer import tracer

# So that a run which is cut off by SIGTERM still gets its root.
running_agents: set["AgentRun"] = set()
_RUN = create_key("tracegrade.agent_run")


class AgentRun(Operation):
    def __init__(self, name: str, request: object, session: object = None) -> None:
        attributes = {OPERATION: "invoke_agent", "gen_ai.agent.name": name}
        if session is not None:
            attributes[attribute_names.SESSION] = identity(session)
        if policy.capture and request is not None:
            attributes[attribute_names.INPUT] = policy.text(last_text(request, "user") or request)
        super().__init__(tracer().start_span(f"invoke_agent {name}", attributes=attributes), outside_tool_calls())
        self.limit_reached: LimitExceeded | None = None
        self.caller = _current()
        self.context = set_value(_RUN, self, self.context)
        running_agents.add(self)

    def returned(self, result: Any) -> None:
        if policy.capture and result is not None:
            answer = inspect.getattr_static(result, "final_output", result)
            self.span.set_attribute(attribute_names.OUTPUT, policy.text(last_text(answer, "assistant") or answer))

    def close(self) -> None:
        running_agents.discard(self)
        super().close()


def note_limit(error: LimitExceeded) -> None:
    """Tell the runs under way that a model call was not allowed, since their frameworks may disguise the error."""
    run = _current()
    while run:
        run.limit_reached, run = error, run.caller


def _current() -> AgentRun | None:
    run = get_value(_RUN)
    return run if isinstance(run, AgentRun) else None

"""Google's Agent Development Kit."""

from typing import Any

from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.dialects.recorded import Recorded

_PREFIX = "gcp.vertex.agent."


class GoogleADK(Recorded):
    markers = (_PREFIX + "llm_request",)

    def role(self, span: Span) -> Role:
        if _PREFIX + "tool_call_args" not in span.attributes:
            return super().role(span)
        return Role.OTHER if "(merged" in span.name else Role.TOOL  # the summary of parallel calls

    def recorded_input(self, span: Span) -> Any:
        return self._value(span, "tool_call_args", "llm_request")

    def recorded_output(self, span: Span) -> Any:
        return self._value(span, "tool_response", "llm_response")

    def _value(self, span: Span, of_tool: str, of_model: str) -> str | None:
        """With content off, every value is `{}`. That is a real value only for arguments, when there is a result."""
        get = span.attributes.get
        if _PREFIX + of_tool in span.attributes:
            hidden = get(_PREFIX + "tool_call_args") == get(_PREFIX + "tool_response") == "{}"
            return None if hidden else get(_PREFIX + of_tool)
        return None if get(_PREFIX + of_model) == "{}" else get(_PREFIX + of_model)

"""Google's Agent Development Kit."""

from typing import Any

from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role
from tracegrade_scorers.reading.dialects.recorded import Recorded
from tracegrade_scorers.reading.payloads import response_from

_PREFIX = "gcp.vertex.agent."


class GoogleADK(Recorded):
    markers = (_PREFIX + "llm_request",)

    def role(self, span: Span) -> Role:
        if _PREFIX + "tool_call_args" not in span.attributes:
            return super().role(span)
        return Role.OTHER if "(merged" in span.name else Role.TOOL  # the summary of parallel calls

    def model(self, span: Span) -> ModelReport:
        """In old versions the output attribute held the total, so the reply's own counts win."""
        report = super().model(span)
        stated = report.usage
        if stated.input and (stated.output or 0) >= stated.input:
            replied = response_from(self.recorded_output(span)).usage
            report.usage = replied if replied.output is not None else stated
        return report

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

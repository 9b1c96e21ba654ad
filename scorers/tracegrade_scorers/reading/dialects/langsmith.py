"""LangSmith's OpenTelemetry mode."""

from typing import Any

from tracegrade_scorers.model.run import Usage
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.dialects.recorded import Recorded
from tracegrade_scorers.reading.payloads import usage_from
from tracegrade_scorers.reading.values import as_dict, as_text

_KINDS = {"llm": Role.MODEL, "tool": Role.TOOL, "chain": Role.WORKFLOW}


class LangSmith(Recorded):
    markers = ("langsmith.span.kind",)

    def role(self, span: Span) -> Role:
        return _KINDS.get(span.attributes[self.markers[0]].lower(), Role.OTHER)

    def own_usage(self, span: Span) -> Usage:
        return usage_from(span.attributes.get("langsmith.metadata.usage_metadata"))

    def recorded_output(self, span: Span) -> Any:
        """Whatever is not an object is kept under `output`."""
        text = super().recorded_output(span)
        wrapper = as_dict(text) if text and text.startswith('{"output"') else {}
        return as_text(wrapper["output"]) if len(wrapper) == 1 else text

"""LangSmith's OpenTelemetry mode."""

from typing import Any

from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.values import as_dict, as_text
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.dialects.recorded import Recorded

_KINDS = {"llm": Role.MODEL, "embedding": Role.SIDE_CALL, "tool": Role.TOOL, "chain": Role.WORKFLOW}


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

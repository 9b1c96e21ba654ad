"""OpenLIT. Its function spans have no role, and are matched to tool calls by name."""

from typing import Any

from tracegrade._shared.values import as_count, literal
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport
from tracegrade_scorers.reading.dialects.genai import GenAI


class OpenLIT(GenAI):
    markers = ("function.kwargs", "gen_ai.client.token.usage", "gen_ai.sdk.version", "openlit.agent.version_hash")

    def model(self, span: Span) -> ModelReport:
        """It passes on the providers' own counts: Anthropic's and Bedrock's lack the cache, Gemini's the thoughts."""
        report = super().model(span)
        usage = report.usage
        as_sent = as_count(span.attributes.get("gen_ai.usage.input_tokens"))
        if span.scope.endswith((".anthropic", ".bedrock")) and as_sent is not None:
            usage.input = as_sent + (usage.cached or 0) + (usage.cache_write or 0) or None
        if span.scope.endswith(".google_ai_studio") and usage.output is not None:
            stated = as_count(span.attributes.get("gen_ai.usage.output_tokens")) or 0
            usage.output = stated + (as_count(span.attributes.get("gen_ai.usage.reasoning_tokens")) or 0)
        return report

    def recorded_input(self, span: Span) -> Any:
        if "function.kwargs" not in span.attributes:
            return super().recorded_input(span)
        attributes = span.attributes
        return {
            "args": literal(attributes.get("function.args")),
            "kwargs": literal(attributes["function.kwargs"]) or {},
        }

    def recorded_output(self, span: Span) -> Any:
        if "function.kwargs" not in span.attributes:
            return super().recorded_output(span)
        return span.attributes.get("gen_ai.output.messages") or span.attributes.get("gen_ai.completion")

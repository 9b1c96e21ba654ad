"""The Langfuse SDKs."""

from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.values import as_amount, as_count, as_dict, first, literal
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role, ToolReport
from tracegrade_scorers.reading.dialects.recorded import Recorded

_TYPES = {
    "generation": Role.MODEL,
    "embedding": Role.SIDE_CALL,
    "tool": Role.TOOL,
    "agent": Role.AGENT,
    "chain": Role.WORKFLOW,
}


class Langfuse(Recorded):
    markers = ("langfuse.observation.type",)
    input_keys = ("langfuse.observation.input", "langfuse.trace.input")
    output_keys = ("langfuse.observation.output", "langfuse.trace.output")

    def role(self, span: Span) -> Role:
        return _TYPES.get(span.attributes[self.markers[0]].lower()) or super().role(span)

    def model(self, span: Span) -> ModelReport:
        report, attributes = super().model(span), span.attributes
        named = first(attributes, "langfuse.observation.model.name", "langfuse.observation.model")
        report.response_model = report.response_model or named
        costs = as_dict(attributes.get("langfuse.observation.cost_details"))
        report.cost = (
            as_amount(costs.get("total")) or sum(as_amount(cost) or 0 for cost in costs.values()) or report.cost
        )
        return report

    def own_usage(self, span: Span) -> Usage:
        """Either the provider's object, or Langfuse's own keys, which never overlap and so are added up."""
        details = as_dict(span.attributes.get("langfuse.observation.usage_details"))
        if "input" not in details and "output" not in details:
            return usage_from(details)
        counts = {key: count for key, value in details.items() if (count := as_count(value)) is not None}

        def total(*words: str) -> int | None:
            found = [count for key, count in counts.items() if any(word in key for word in words)]
            return sum(found) if found else None

        tokens, output = total("input"), total("output")
        if counts.get("total") == counts.get("input", 0) + counts.get("output", 0):
            # Older callbacks leave the details inside the main counts; Anthropic's own keys are never inside.
            tokens = counts.get("input", 0) + (total("_input_tokens") or 0)
            output = counts.get("output")
        written = total("cache_creation", "cache_write") or total("ephemeral")
        return Usage(tokens, output, total("cache_read", "cached"), written, whole=details)

    def tool(self, span: Span) -> ToolReport:
        report = super().tool(span)
        if isinstance(report.arguments, str):
            report.arguments = literal(report.arguments) or report.arguments
        if span.attributes.get("langfuse.observation.level") == "ERROR":
            report.result.failed = True
        return report

"""The Vercel AI SDK."""

from tracegrade._shared.messages import Message, message_from
from tracegrade._shared.usage import usage_from
from tracegrade._shared.usage_attributes import best_usage
from tracegrade._shared.values import as_count, as_dict, as_name, dig, first
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role, ToolReport
from tracegrade_scorers.reading.dialects.genai import GenAI


class VercelAI(GenAI):
    markers = ("ai.operationId",)
    input_keys = ("ai.prompt.messages", "ai.prompt", "ai.toolCall.args", "ai.toolCall.input")
    output_keys = (
        "ai.response.text",
        "ai.response.object",
        "ai.result.text",
        "ai.toolCall.result",
        "ai.toolCall.output",
    )

    def role(self, span: Span) -> Role:
        operation = span.attributes[self.markers[0]]
        if operation.endswith((".doGenerate", ".doStream")):
            return Role.MODEL
        if operation.endswith(".doEmbed"):
            return Role.SIDE_CALL
        if operation == "ai.toolCall":
            return Role.TOOL
        return Role.AGENT if operation.startswith(("ai.generate", "ai.stream")) else Role.OTHER

    def model(self, span: Span) -> ModelReport:
        report, get = super().model(span), span.attributes.get
        report.model = get("ai.model.id") or report.model
        report.response_model = get("ai.response.model") or report.response_model
        report.response_id = get("ai.response.id") or report.response_id
        report.provider = (get("ai.model.provider") or "").partition(".")[0] or report.provider
        if report.usage.input is None:
            report.usage.input = as_count(get("ai.usage.tokens"))  # of embeddings
        # Before version 6, Anthropic's input is passed on without the cache.
        raw = dig(as_dict(get("ai.response.providerMetadata")), "anthropic", "usage")
        if raw and self.role(span) is Role.MODEL:
            report.usage = best_usage([report.usage, usage_from(raw)])
        return report

    def outputs(self, span: Span) -> list[Message]:
        calls = first(span.attributes, "ai.response.toolCalls", "ai.result.toolCalls")
        text = self.recorded_output(span)
        return [message_from({"content": text, "tool_calls": calls}, "assistant")] if calls or text else []

    def tool(self, span: Span) -> ToolReport:
        report = super().tool(span)
        report.call_id = span.attributes.get("ai.toolCall.id") or report.call_id
        return report

    def tool_name(self, span: Span) -> str:
        return span.attributes.get("ai.toolCall.name") or super().tool_name(span)

    def name(self, span: Span) -> str | None:
        return span.attributes.get("ai.telemetry.functionId") or None

    def answer(self, span: Span) -> str | None:
        return as_name(self.recorded_output(span))

"""Pydantic Logfire. Its function spans have no role, and are matched to tool calls by name."""

from tracegrade._shared.messages import Message
from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.values import as_dict, as_name
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role
from tracegrade_scorers.reading.dialects.recorded import Recorded


class Logfire(Recorded):
    markers = ("logfire.span_type",)
    input_keys = ("request_data", "raw_input", "input")
    output_keys = ("response_data", "response", "return", "output")

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        if attributes[self.markers[0]] == "pending_span":  # the announcement of a span that has started
            return Role.OTHER
        role = super().role(span)
        if role is not Role.OTHER or "gen_ai.operation.name" in attributes:
            return role
        if "request_data" in attributes:
            return Role.SIDE_CALL if "embed" in span.name.lower() else Role.MODEL
        if span.name.startswith("Function: "):
            return Role.TOOL
        return Role.AGENT if span.name.startswith("Agent run: ") else Role.OTHER

    def model(self, span: Span) -> ModelReport:
        report = super().model(span)
        report.model = report.model or as_name(as_dict(span.attributes.get("request_data")).get("model"))
        report.sequel = span.attributes[self.markers[0]] == "log"
        return report

    def outputs(self, span: Span) -> list[Message]:
        """Before version 4, a stream's text has a key of its own and Anthropic's arguments stay wrapped."""
        streamed = as_dict(span.attributes.get("response_data")).get("combined_chunk_content")
        messages = super().outputs(span) if streamed is None else [Message("assistant", as_name(streamed) or "")]
        if span.scope == "logfire.anthropic" and "gen_ai.output.messages" not in span.attributes:
            for call in (call for message in messages for call in message.calls):
                if as_dict(call.arguments).keys() == {"input"}:
                    call.arguments = call.arguments["input"]
        return messages

    def own_usage(self, span: Span) -> Usage:
        return usage_from(span.attributes.get("gen_ai.usage.raw") or span.attributes.get("usage"))

    def tool_name(self, span: Span) -> str:
        return span.attributes.get("gen_ai.tool.name") or self.name(span) or span.name

    def name(self, span: Span) -> str | None:
        if span.name.startswith("Calling "):
            return span.attributes.get("code.function", span.name).rpartition(".")[2]
        templated = span.name.startswith(("Function: ", "Agent run: "))
        return (span.attributes.get("name") if templated else None) or super().name(span)

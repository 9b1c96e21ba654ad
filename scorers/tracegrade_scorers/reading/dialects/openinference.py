"""OpenInference (Arize Phoenix)."""

import re

from tracegrade._shared.messages import Message, messages_from
from tracegrade._shared.usage import Usage
from tracegrade._shared.values import as_amount, as_dict, as_name, first, literal
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role, ToolReport
from tracegrade_scorers.reading.dialects.genai import unflattened
from tracegrade_scorers.reading.dialects.recorded import Recorded

_KINDS = {
    "LLM": Role.MODEL,
    "EMBEDDING": Role.SIDE_CALL,
    "TOOL": Role.TOOL,
    "AGENT": Role.AGENT,
    "CHAIN": Role.WORKFLOW,
}
_WRAPPERS = ("message", "message_content", "tool_call")
_REPR = re.compile(r"[\w.]+\(\w+=|\w+=['\"\[{]")
_CALL_METHOD = re.compile(r"\.(?:__call__|acall)$")  # after the name of a DSPy tool
_CACHE_IN_REPR = re.compile(r"[(, ](cached_tokens|cache_read_input_tokens|cache_creation_input_tokens)=(\d{1,10})")


class OpenInference(Recorded):
    markers = ("openinference.span.kind",)
    input_keys = ("input.value",)
    output_keys = ("output.value",)

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        role = _KINDS.get(attributes[self.markers[0]].upper(), Role.OTHER)
        if role is Role.MODEL and _makes_no_request(span):
            return Role.OTHER
        if role is Role.TOOL and span.name.startswith("handoff") and "tool.name" not in attributes:
            return Role.OTHER  # the model's `transfer_to_...` call is the action
        # Every LangGraph node and Agents SDK wrapper with "agent" in its name is given this kind.
        if role is Role.AGENT and span.name in ("agent", "Agent workflow"):
            return Role.WORKFLOW
        return role

    def model(self, span: Span) -> ModelReport:
        report, attributes = super().model(span), span.attributes
        requested = as_name(first(as_dict(attributes.get("llm.invocation_parameters")), "model", "model_name"))
        named = first(attributes, "llm.model_name", "embedding.model_name")
        report.model = attributes.get("llm.request.model_name") or requested or report.model or named
        report.response_model = (
            attributes.get("llm.response.model_name")
            or report.response_model
            or (named if named != report.model else None)
        )
        report.provider = first(attributes, "llm.provider", "llm.system") or report.provider
        report.cost = as_amount(attributes.get("llm.cost.total")) or report.cost
        return report

    def own_usage(self, span: Span) -> Usage:
        """smolagents keeps the provider's response only as a Python `repr`."""
        raw = as_dict(self.recorded_output(span)).get("raw") if "smolagents" in span.scope else None
        counts = dict(_CACHE_IN_REPR.findall(raw.rpartition("usage=")[2])) if isinstance(raw, str) else {}
        read, written = (
            first(counts, "cached_tokens", "cache_read_input_tokens"),
            counts.get("cache_creation_input_tokens"),
        )
        return Usage(cached=int(read) if read else None, cache_write=int(written) if written else None)

    def inputs(self, span: Span) -> list[Message]:
        """The raw request is preferred where it keeps an error flag that the flat keys drop."""
        raw = self.recorded_input(span) or ""
        flagged = '"is_error"' in raw or '"status": "error"' in raw
        flat = unflattened(span.attributes, "llm.input_messages.", _WRAPPERS)
        return (messages_from(raw) if flagged else []) or messages_from(flat) or super().inputs(span)

    def outputs(self, span: Span) -> list[Message]:
        flat = unflattened(span.attributes, "llm.output_messages.", _WRAPPERS)
        return messages_from(flat, "assistant") or super().outputs(span)

    def tool(self, span: Span) -> ToolReport:
        report = super().tool(span)
        if isinstance(report.arguments, str) and report.arguments.startswith("{"):
            report.arguments = literal(report.arguments) or report.arguments
        report.call_id = first(span.attributes, "tool.id", "tool_call.id") or report.call_id
        return report

    def tool_name(self, span: Span) -> str:
        return span.attributes.get("tool.name") or _CALL_METHOD.sub("", super().tool_name(span))

    def name(self, span: Span) -> str | None:
        return first(span.attributes, "agent.name", "graph.node.id") or super().name(span)

    def request(self, span: Span) -> str | None:
        return _unless_repr(super().request(span))

    def answer(self, span: Span) -> str | None:
        return _unless_repr(super().answer(span))


def _makes_no_request(span: Span) -> bool:
    """LlamaIndex gives the kind to every method of a model class, the private helpers too."""
    return "._" in span.name and not any(
        key.startswith(("llm.token_count.", "llm.output_messages.")) for key in span.attributes
    )


def _unless_repr(text: str | None) -> str | None:
    return None if text is None or _REPR.match(text) else text

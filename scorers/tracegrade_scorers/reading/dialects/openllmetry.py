"""OpenLLMetry (Traceloop). Its newer model spans follow the GenAI conventions and need nothing here."""

from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import Role, ToolReport
from tracegrade_scorers.reading.dialects.genai import GenAI

_KINDS = {"tool": Role.TOOL, "agent": Role.AGENT, "workflow": Role.WORKFLOW}
_REQUEST_TYPE = "llm.request.type"
_ENTITY = "traceloop.entity.name"


class OpenLLMetry(GenAI):
    markers = ("traceloop.span.kind", _REQUEST_TYPE)
    input_keys = ("traceloop.entity.input",)
    output_keys = ("traceloop.entity.output",)

    def role(self, span: Span) -> Role:
        request_type = span.attributes.get(_REQUEST_TYPE)
        if request_type and request_type.startswith("embed"):
            return Role.SIDE_CALL
        if request_type:
            return Role.OTHER if request_type.startswith("rerank") else Role.MODEL
        role = super().role(span)
        return _KINDS.get(span.attributes.get(self.markers[0], ""), role) if role is Role.OTHER else role

    def tool(self, span: Span) -> ToolReport:
        report = super().tool(span)
        report.call_id = report.call_id or span.attributes.get("traceloop.association.properties.lc_tool_call_id")
        return report

    def tool_name(self, span: Span) -> str:
        attributes = span.attributes
        return attributes.get("gen_ai.tool.name") or attributes.get(_ENTITY) or span.name.removesuffix(".tool")

    def name(self, span: Span) -> str | None:
        attributes = span.attributes
        return attributes.get("gen_ai.agent.name") or attributes.get(_ENTITY) or super().name(span)

"""MLflow Tracing, in which every attribute value is JSON text."""

from typing import Any

from tracegrade._shared.usage import Usage, usage_from
from tracegrade._shared.values import as_amount, as_dict, as_name, decoded
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport, Role
from tracegrade_scorers.reading.dialects.recorded import Recorded

_TYPES = {
    "CHAT_MODEL": Role.MODEL,
    "LLM": Role.MODEL,
    "EMBEDDING": Role.SIDE_CALL,
    "TOOL": Role.TOOL,
    "AGENT": Role.AGENT,
    "CHAIN": Role.WORKFLOW,
    "WORKFLOW": Role.WORKFLOW,
}


class MLflow(Recorded):
    markers = ("mlflow.spanType", "model")  # only the request's own fields survive its translation to the conventions
    input_keys = ("mlflow.spanInputs", *Recorded.input_keys)
    output_keys = ("mlflow.spanOutputs", *Recorded.output_keys)

    def role(self, span: Span) -> Role:
        return _TYPES.get(span.attributes.get("mlflow.spanType", "").strip('"').upper()) or super().role(span)

    def model(self, span: Span) -> ModelReport:
        report = super().model(span)

        def value(key: str) -> Any:
            return decoded(span.attributes.get(key))

        requested = value("model") if span.attributes.get("model", "").startswith('"') else None
        report.model = as_name(requested) or report.model or as_name(value("mlflow.llm.model"))
        report.response_model = report.response_model or as_name(value("mlflow.llm.model"))
        report.provider = as_name(value("mlflow.llm.provider")) or report.provider
        report.cost = as_amount(as_dict(value("mlflow.llm.cost")).get("total_cost")) or report.cost
        return report

    def own_usage(self, span: Span) -> Usage:
        return usage_from(span.attributes.get("mlflow.chat.tokenUsage"))

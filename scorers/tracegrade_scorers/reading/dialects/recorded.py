"""For libraries that keep the provider's whole response beside their own attributes."""

from tracegrade._shared.usage import Usage
from tracegrade._shared.usage_attributes import best_usage
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import ModelReport
from tracegrade_scorers.reading.dialects.genai import GenAI
from tracegrade_scorers.reading.payloads import response_from


class Recorded(GenAI):
    def model(self, span: Span) -> ModelReport:
        """The response has what the attributes often lack: its id, and the cache and reasoning counts."""
        report = super().model(span)
        response = response_from(self.recorded_output(span))
        report.usage = best_usage([report.usage, self.own_usage(span), response.usage])
        report.response_id = response.id or report.response_id
        report.response_model = report.response_model or response.model
        report.billed = response.cost if report.billed is None else report.billed
        return report

    def own_usage(self, span: Span) -> Usage:
        """Counts that the library keeps in an object of its own."""
        return Usage()

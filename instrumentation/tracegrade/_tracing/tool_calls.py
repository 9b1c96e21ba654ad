"""The span of a tool call."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.context import get_current
from opentelemetry.trace import StatusCode

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import ARGUMENTS, OPERATION, RESULT
from tracegrade._shared.otel_internals import set_plain_attributes
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import digest, policy, sign_checks
from tracegrade._tracing.error_guard import note_fault
from tracegrade._tracing.operations import Operation
from tracegrade._tracing.tracer import tracer


class ToolCall(Operation):
    def __init__(self, name: str, arguments: object, facts: Mapping[str, object]) -> None:
        parent = implicit_runs.parent_for_tool(name, arguments) or get_current()
        super().__init__(tracer().start_span(f"execute_tool {name}", parent), parent)
        if self.span.is_recording():
            attributes: dict[str, Any] = {OPERATION: "execute_tool", "gen_ai.tool.name": name, **facts}
            # Written out now, because the tool may change its arguments.
            try:
                policy.record(attributes, ARGUMENTS, attribute_names.ARGUMENTS_DIGEST, arguments)
            except Exception as fault:
                note_fault(fault)
            set_plain_attributes(self.span, attributes)

    def returned(self, result: Any) -> None:
        attributes: dict[str, str] = {}
        policy.record(attributes, RESULT, attribute_names.RESULT_DIGEST, result)
        if attribute_names.RESULT_DIGEST in attributes:
            attributes[attribute_names.SIGN_CHECKS] = sign_checks(result)
        set_plain_attributes(self.span, attributes)

    def reported_error(self) -> None:
        """The tool returned, but its result says that it failed."""
        self.span.set_attribute("error.type", "tool_error")
        self.span.set_status(StatusCode.ERROR)

    def failed(self, error: BaseException) -> None:
        super().failed(error)
        if not policy.capture:
            self.span.set_attribute(attribute_names.RESULT_DIGEST, digest(error))

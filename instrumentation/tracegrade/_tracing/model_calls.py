"""The span of a model call."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import create_key, get_value
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import INPUT_MESSAGES, OPERATION, OUTPUT_MESSAGES
from tracegrade._shared.semconv_messages import SemconvMessage
from tracegrade._shared.usage import Usage
from tracegrade._shared.usage_attributes import usage_attributes
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_guards import after_model_call
from tracegrade._tracing.tracer import is_failure, mark_failed, tracer


@dataclass(slots=True)
class Reply:
    """None is unknown."""

    messages: list[SemconvMessage] = field(default_factory=list)
    id: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None

    def attributes(self) -> dict[str, Any]:
        values = {
            "gen_ai.response.id": self.id,
            "gen_ai.response.model": self.model,
            "gen_ai.response.finish_reasons": [self.finish_reason] if self.finish_reason else None,
            **usage_attributes(self.usage),
            attribute_names.COST: self.cost,
        }
        return {key: value for key, value in values.items() if value is not None}


# Set by a framework adapter, to learn whether a provider adapter below it has recorded the call.
RECORDED_BY_PROVIDER = create_key("tracegrade.recorded_by_provider")


class ModelSpan:
    def __init__(
        self,
        model: object,
        provider: str | None,
        messages: list[SemconvMessage],
        *,
        operation: str = "chat",
        settings: Mapping[str, object] | None = None,
        started: int | None = None,
    ) -> None:
        known = {OPERATION: operation, "gen_ai.provider.name": provider, "gen_ai.request.model": model}
        attributes: dict[str, Any] = {
            key: value for key, value in {**known, **(settings or {})}.items() if isinstance(value, str | int | float)
        }
        self._implicit_run = None if operation == "embeddings" else implicit_runs.join(messages, started)
        self._turn = self._implicit_run.turn if self._implicit_run else 0
        root = self._implicit_run.root if self._implicit_run else implicit_runs.current_span()
        parent = set_span_in_context(root)
        name = f"{operation} {model}" if model else operation
        self.span = tracer().start_span(name, parent, SpanKind.CLIENT, attributes, start_time=started)
        self.context = set_span_in_context(self.span, parent)
        self._started = time.monotonic()
        self._request = attributes
        if messages and self.span.is_recording():
            with suppress_internal_errors:
                self.span.set_attribute(INPUT_MESSAGES, policy.messages(messages))
        if isinstance(seen := get_value(RECORDED_BY_PROVIDER), list):
            seen.append(self)

    def first_chunk(self) -> None:
        self.span.set_attribute("gen_ai.response.time_to_first_chunk", time.monotonic() - self._started)

    def end(self, reply: Reply, error: BaseException | None = None, at: int | None = None) -> None:
        failure = type(error).__qualname__ if error and is_failure(error) else None
        with suppress_internal_errors:
            outcome = {"error.type": failure or reply.error} if failure or reply.error else {}
            after_model_call(self.span, self.context, {**self._request, **reply.attributes(), **outcome})
        if self.span.is_recording():
            with suppress_internal_errors:
                self.span.set_attributes(reply.attributes())
                if error and failure:
                    mark_failed(self.span, error)
                elif reply.error:
                    self.span.set_attribute("error.type", reply.error)
                    self.span.set_status(StatusCode.ERROR, reply.error)
                if reply.messages:
                    ending = {"finish_reason": reply.finish_reason} if reply.finish_reason else {}
                    messages = [{**message, **ending} for message in reply.messages]
                    self.span.set_attribute(OUTPUT_MESSAGES, policy.messages(messages))
            self.span.end(at)
        if self._implicit_run:
            self._implicit_run.replied(self._turn, reply.messages, failure or reply.error)

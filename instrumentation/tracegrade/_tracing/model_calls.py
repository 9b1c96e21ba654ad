"""The span of a model call."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from opentelemetry.context import create_key, get_current, get_value, set_value
from opentelemetry.trace import INVALID_SPAN, SpanKind, StatusCode, get_current_span, set_span_in_context

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import (
    INPUT_MESSAGES,
    OPERATION,
    OUTPUT_MESSAGES,
    SIDE_OPERATIONS,
    UNREAD_REQUEST,
)
from tracegrade._shared.hosted_tools import billed_hosted_calls
from tracegrade._shared.semconv_messages import SemconvMessage, parts_of
from tracegrade._shared.usage import Usage
from tracegrade._shared.usage_attributes import billing_attributes, usage_attributes
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_guards import after_model_call
from tracegrade._tracing.tracer import adopted_scopes, is_failure, mark_failed, scope_of, tracer


@dataclass(slots=True)
class Reply:
    """None is unknown."""

    messages: list[SemconvMessage] = field(default_factory=list)
    id: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # as the program gives it
    billed: float | None = None  # as the provider gives it
    provider: str | None = None  # where the reply shows who served it
    is_queued: bool = False  # the call goes on in the background, and its result is to be fetched

    def attributes(self) -> dict[str, Any]:
        values = {
            "gen_ai.response.id": self.id,
            "gen_ai.response.model": self.model,
            "gen_ai.response.finish_reasons": [self.finish_reason] if self.finish_reason else None,
            **usage_attributes(self.usage),
            attribute_names.COST: self.cost if self.billed is None else self.billed,
            attribute_names.BILLED: self.billed,
            "gen_ai.provider.name": self.provider,
        }
        return {key: value for key, value in values.items() if value is not None}

    def count_hosted_calls(self) -> None:
        """Now, because their arguments decide what is billed, and may not be recorded."""
        if parts := parts_of(self.messages, "server_tool_call"):
            calls = [(part["id"], part["name"], part["server_tool_call"]) for part in parts]
            self.usage.hosted_calls = billed_hosted_calls(calls, self.usage.whole)


# Set by a framework adapter, to learn whether the model door below it has recorded the call.
RECORDED_BY_PROVIDER = create_key("tracegrade.recorded_by_provider")
_DECLARED = create_key("tracegrade.declared_model_call")


def is_already_counted() -> bool:
    """Whether the next request is the model call that an `llm_call` block has announced."""
    declared = get_value(_DECLARED)
    return isinstance(declared, DeclaredModelSpan) and not declared.requests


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
        self._request: dict[str, Any] = {
            key: value for key, value in {**known, **(settings or {})}.items() if isinstance(value, str | int | float)
        }
        self._implicit_run: implicit_runs.ImplicitRun | None = None
        self._started = time.monotonic()
        self._start(f"{operation} {model}" if model else operation, messages, started)

    def _start(self, name: str, messages: list[SemconvMessage], started: int | None) -> None:
        if self._request[OPERATION] not in SIDE_OPERATIONS:
            self._implicit_run = implicit_runs.join(messages, self._request.get("gen_ai.request.model"), started)
            if isinstance(seen := get_value(RECORDED_BY_PROVIDER), list):
                seen.append(self)
        self._turn = self._implicit_run.turn if self._implicit_run else 0
        root = self._implicit_run.root if self._implicit_run else implicit_runs.current_span()
        if self._request[OPERATION] == attribute_names.EMBEDDINGS:
            root = implicit_runs.parent_for_embeddings(started)
        parent = set_span_in_context(root)
        self.span = tracer().start_span(name, parent, SpanKind.CLIENT, self._request, start_time=started)
        self.context = set_span_in_context(self.span, parent)
        if messages and self.span.is_recording():
            with suppress_internal_errors:
                self.span.set_attribute(INPUT_MESSAGES, policy.messages(messages))

    def end(self, reply: Reply, error: BaseException | None = None, at: int | None = None) -> None:
        failure = type(error).__qualname__ if error and is_failure(error) else None
        with suppress_internal_errors:
            reply.count_hosted_calls()
            if not reply.is_queued:
                self._charge(reply, failure or reply.error)
        if self.span.is_recording():
            self._record(reply, error if failure else None, at)
        if self._implicit_run and reply.is_queued:
            self._implicit_run.wait()
        elif self._implicit_run:
            self._implicit_run.replied(self._turn, reply.messages, failure or reply.error)

    def _charge(self, reply: Reply, failure: str | None) -> None:
        outcome = {"error.type": failure} if failure else {}
        after_model_call(self.span, self.context, {**self._request, **reply.attributes(), **outcome})

    def _record(self, reply: Reply, error: BaseException | None, at: int | None) -> None:
        with suppress_internal_errors:
            self.span.set_attributes(reply.attributes())
            if error:
                mark_failed(self.span, error)
            elif reply.error:
                self.span.set_attribute("error.type", reply.error)
                self.span.set_status(StatusCode.ERROR, reply.error)
            if reply.messages:
                ending = {"finish_reason": reply.finish_reason} if reply.finish_reason else {}
                messages = [{**message, **ending} for message in reply.messages]
                self.span.set_attribute(OUTPUT_MESSAGES, policy.messages(messages))
        self.span.end(at)


class DeclaredModelSpan(ModelSpan):
    """The span of `llm_call`. The model door may see the same call, and then its tokens count there alone."""

    def _start(self, name: str, messages: list[SemconvMessage], started: int | None) -> None:
        super()._start(name, messages, started)
        self.context = set_value(_DECLARED, self, self.context)
        self.requests = 0
        self.counted_requests = 0
        self.requests_without_counts = 0
        self.is_open = True

    def end(self, reply: Reply, error: BaseException | None = None, at: int | None = None) -> None:
        self.is_open = False
        super().end(replace(reply, usage=Usage()) if self.counted_requests else reply, error, at)

    def _charge(self, reply: Reply, failure: str | None) -> None:
        # A request that has counts was charged when it ended, and one that is still open will be.
        if self.requests == self.requests_without_counts:
            super()._charge(reply, failure)


class WireModelSpan(ModelSpan):
    """The span of a request at the model door, or what we add to the span that something above has for that call."""

    def _start(self, name: str, messages: list[SemconvMessage], started: int | None) -> None:
        operation, above = self._request[OPERATION], get_current_span()
        declared = get_value(_DECLARED)
        self._declared = declared if isinstance(declared, DeclaredModelSpan) else None
        self._is_borrowed = (
            operation not in SIDE_OPERATIONS
            and scope_of(above) in adopted_scopes
            and getattr(above, "attributes", {}).get(OPERATION) == "chat"
        )
        # What we cannot read, `llm_call` or a framework's adapter is about to describe.
        self._is_left_to_others = operation == UNREAD_REQUEST and bool(
            self._declared or get_value(RECORDED_BY_PROVIDER) is not None
        )
        if self._declared and operation not in SIDE_OPERATIONS:
            self._declared.requests += 1
        if self._is_borrowed or self._is_left_to_others:
            self.span, self.context = above if self._is_borrowed else INVALID_SPAN, get_current()
        else:
            super()._start(name, messages, started)

    def fetched(self, reply: Reply, started: int) -> None:
        """The result of a queued call. It joins that call's trace, whoever fetches it."""
        attributes = {**self._request, OPERATION: attribute_names.FETCH_RESPONSE}
        self._is_borrowed = False
        self.span = tracer().start_span(
            attribute_names.FETCH_RESPONSE, self.context, SpanKind.CLIENT, attributes, start_time=started
        )
        self.end(reply)

    def offer(self, tools: Iterable[object]) -> None:
        """Record the definitions of the tools that the model may ask for."""
        if policy.capture and not self._is_borrowed and self.span.is_recording() and (listed := list(tools)):
            self.span.set_attribute(attribute_names.TOOL_DEFINITIONS, policy.long_text(listed))

    def first_chunk(self) -> None:
        if not self._is_borrowed:
            self.span.set_attribute("gen_ai.response.time_to_first_chunk", time.monotonic() - self._started)

    def rewritten(self) -> None:
        """A borrowed span names the model that the agent asked for, and a replay has changed that."""
        if self._is_borrowed and (model := self._request.get("gen_ai.request.model")):
            self.span.set_attribute("gen_ai.request.model", model)

    def replayed(self, recorded_ms: float) -> None:
        self._request[attribute_names.RECORDED_MS] = recorded_ms
        if self.span.is_recording():
            self.span.set_attribute(attribute_names.RECORDED_MS, recorded_ms)

    def retried(self, count: int) -> None:
        if self.span.is_recording():
            self.span.set_attribute(attribute_names.HIDDEN_RETRIES, count)

    def _charge(self, reply: Reply, failure: str | None) -> None:
        if self._is_left_to_others:
            return
        if self._declared and self._declared.is_open and self._request[OPERATION] not in SIDE_OPERATIONS:
            if reply.usage.output is None:
                self._declared.requests_without_counts += 1  # the block may know them
                return
            self._declared.counted_requests += 1
        super()._charge(reply, failure)

    def _record(self, reply: Reply, error: BaseException | None, at: int | None) -> None:
        if not self._is_borrowed:
            super()._record(reply, error, at)
            return
        with suppress_internal_errors:
            self.span.set_attributes(billing_attributes(reply.usage))
            if reply.billed is not None:
                self.span.set_attribute(attribute_names.BILLED, reply.billed)

"""Gives a root span to a tool loop that has none, so that one user request is one run.

A model call continues an implicit run when it carries the result of a tool call that that run's last reply asked for.
Embeddings that come shortly before a run's first model call, as in retrieval, are part of that run.
"""

import os
import threading
import time
from contextvars import ContextVar

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, StatusCode, get_current_span, set_span_in_context

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import OPERATION
from tracegrade._shared.json_values import to_json
from tracegrade._shared.semconv_messages import SemconvMessage, last_text, parts_of, text_of
from tracegrade._tracing import lone_model_spans
from tracegrade._tracing.content import policy
from tracegrade._tracing.tracer import tracer

_MAX_WAITING = 1000
_TOOL_PATIENCE_SECONDS = 300
_RETRY_PATIENCE_SECONDS = 60
_RETRIEVAL_SECONDS = 10


class ImplicitRun:
    def __init__(self, started: int | None) -> None:
        attributes = {OPERATION: "invoke_agent"}
        self.root = tracer().start_span(
            "invoke_agent", set_span_in_context(INVALID_SPAN), attributes=attributes, start_time=started
        )
        self.request: str | None = None
        self._opened = time.monotonic()
        self.turn = 0
        self.asked: set[str] = set()
        self.unmade: list[tuple[str, str]] = []
        self.error: str | None = None
        self.reason = ""
        self.last_active = time.time_ns()

    @property
    def is_retrieving(self) -> bool:
        """It has only embeddings so far, and a model call may still follow."""
        return not self.turn and self in _waiting and time.monotonic() - self._opened < _RETRIEVAL_SECONDS

    def take_request(self, request: str | None) -> None:
        self.request = request
        if request and policy.capture:
            self.root.set_attribute(attribute_names.INPUT, policy.text(request))

    def replied(self, turn: int, reply: list[SemconvMessage], error: str | None) -> None:
        if turn != self.turn:
            return  # A stream that the loop left unfinished and moved on from.
        self.error = error
        self.last_active = time.time_ns()
        calls = parts_of(reply, "tool_call")
        if not (calls or error):
            if policy.capture and (answer := text_of(reply)):
                self.root.set_attribute(attribute_names.OUTPUT, policy.text(answer))
            self.close()
            return
        if not error:
            self.asked = _keys(calls)
            self.unmade = [(call["name"], to_json(call["arguments"], sort=True)) for call in calls]
        self.wait()

    def wait(self) -> None:
        """Stay open for what follows, until patience runs out."""
        self.last_active = time.time_ns()
        with _lock:
            _waiting[self] = None
            oldest = next(iter(_waiting)) if len(_waiting) > _MAX_WAITING else None
        if oldest:
            oldest.close()

    def awaits(self, tool: str, arguments: object) -> bool:
        return any(name == tool and asked == to_json(arguments, sort=True) for name, asked in self.unmade)

    def close(self) -> None:
        with _lock:
            _waiting.pop(self, None)
        if self.root.is_recording():
            if self.error:
                self.root.set_attribute("error.type", self.error)
                self.root.set_status(StatusCode.ERROR, f"{self.error}: {self.reason}" if self.reason else self.error)
            self.root.end(self.last_active)


latest: ContextVar[ImplicitRun | None] = ContextVar("tracegrade.implicit_run", default=None)
_retrieval: ContextVar[ImplicitRun | None] = ContextVar("tracegrade.retrieval", default=None)
_waiting: dict[ImplicitRun, None] = {}
# Reentrant, because the garbage collector can end a dropped stream at any point.
_lock = threading.RLock()


def join(messages: list[SemconvMessage], model: object, started: int | None = None) -> ImplicitRun | None:
    """The implicit run that a model call belongs to. None if the call has a parent span already."""
    if not lone_model_spans.take_over(model):
        return None
    request = last_text(messages, "user")
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    answered = _keys(parts_of(messages[replies[-1] + 1 if replies else 0 :], "tool_call_response"))
    own = latest.get()
    with _lock:
        matches = [each for each in list(_waiting) if each.asked & answered] if answered else []
        # Call ids are not always unique: some servers count from one, and Gemini may give none.
        matches.sort(key=lambda each: (each.request != request, each is not own))
        if not matches and own and own.root.is_recording() and own.request == request:
            is_retry = own in _waiting and own.error
            left_its_stream_open = own not in _waiting and answered
            matches = [own] if is_retry or left_its_stream_open else []
        if not matches and (opened := _retrieval.get()) and opened.is_retrieving:
            matches = [opened]
        if matches:
            _waiting.pop(matches[0], None)
    implicit_run = matches[0] if matches else ImplicitRun(started)
    if not implicit_run.turn:
        implicit_run.take_request(request)
    implicit_run.turn += 1
    implicit_run.error = None
    latest.set(implicit_run)
    return implicit_run


def parent_for_embeddings(started: int | None) -> Span:
    """Embeddings with no parent open an implicit run. If no model call follows, its trace is no run."""
    if (span := current_span()).get_span_context().is_valid:
        return span
    if not ((opened := _retrieval.get()) and opened.is_retrieving):
        _retrieval.set(opened := ImplicitRun(started))
    opened.wait()
    return opened.root


def current_span() -> Span:
    """The current span or, between the model calls of a loop with no root, the root that we gave it."""
    span = get_current_span()
    implicit_run = latest.get()
    if implicit_run and implicit_run.root.is_recording() and not span.get_span_context().is_valid:
        return implicit_run.root
    return span


def parent_for_tool(name: str, arguments: object) -> Context | None:
    """The root of the implicit run that asked for this call, if the call would otherwise have no parent."""
    own = latest.get()
    if not (own or _waiting) or get_current_span().get_span_context().is_valid:
        return None
    with _lock:
        # A reply that was awaited in another task leaves no mark on this one, so go by what was asked for.
        askers = [each for each in list(_waiting) if each.awaits(name, arguments)]
        implicit_run = own if own in askers or not askers else askers[0]
        if implicit_run is None or not implicit_run.root.is_recording() or implicit_run.error:
            return None
        if askers:
            implicit_run.unmade.remove((name, to_json(arguments, sort=True)))
    implicit_run.last_active = time.time_ns()
    return set_span_in_context(implicit_run.root)


def close_own() -> None:
    implicit_run = latest.get()
    if implicit_run and implicit_run in _waiting:
        implicit_run.close()


def fail_own(error: str, reason: str) -> None:
    """End the caller's implicit run, whose loop is about to be broken off."""
    implicit_run = latest.get()
    if implicit_run and current_span() is implicit_run.root:
        implicit_run.error, implicit_run.reason = error, reason
        implicit_run.close()


def close_waiting(*, idle_only: bool) -> None:
    with _lock:
        waiting = list(_waiting)
    for implicit_run in waiting:
        patience = _RETRY_PATIENCE_SECONDS if implicit_run.error else _TOOL_PATIENCE_SECONDS
        patience = patience if implicit_run.turn else _RETRIEVAL_SECONDS
        if not idle_only or time.time_ns() - implicit_run.last_active > patience * 1e9:
            implicit_run.close()


def _keys(parts: list[SemconvMessage]) -> set[str]:
    return {str(part.get("id") or part.get("name")) for part in parts}


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _waiting.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)

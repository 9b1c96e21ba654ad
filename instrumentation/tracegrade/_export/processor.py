"""Our span processor: stamps every span as it starts, and passes it on when it ends."""

import math
import os
import time
from pathlib import Path
from weakref import ref

from opentelemetry.context import Context, get_current
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from tracegrade._export.backlog import Batch
from tracegrade._export.destination import Destination
from tracegrade._export.scrubbing import scrubbed, scrubbed_attributes
from tracegrade._export.sender import Sender, remaining
from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import SCOPE
from tracegrade._shared.interception import is_replaying, span_listeners
from tracegrade._shared.otel_internals import attributes_of, replace_content, with_resource
from tracegrade._shared.otlp_encoding import LogEvent, encode_events, encode_spans
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.context import inherited
from tracegrade._tracing.error_guard import note_fault, suppress_internal_errors
from tracegrade._tracing.lone_model_spans import latest_root
from tracegrade._tracing.tracer import adopted_scopes, scope_of

_SPAN_OVERHEAD_BYTES = 2048


class Processor(SpanProcessor):
    def __init__(self) -> None:
        self.service: str | None = None
        self.has_replayed = False
        self._spans: Sender | None = None
        self._verdicts: Sender | None = None
        self._verdict_destination: Destination | None = None
        self._exit_began: float | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    @property
    def is_exporting(self) -> bool:
        return self._spans is not None

    def send_to(self, spans: Destination, verdicts: Destination, spool: Path | None) -> None:
        if self._spans and (self._spans.destination, self._spans.spool) == (spans, spool):
            return
        for sender in self._senders():
            sender.stop()
        self._spans = Sender(spans, spool, self._encode, lambda: implicit_runs.close_waiting(idle_only=True))
        self._verdict_destination = verdicts
        # With a spool, an earlier process may have left verdicts to send.
        self._verdicts = Sender(verdicts, spool, _encode_verdicts) if spool else None

    def send_verdict(self, verdict: LogEvent) -> None:
        if self._verdict_destination and not span_listeners:
            self._verdicts = self._verdicts or Sender(self._verdict_destination, None, _encode_verdicts)
            self._verdicts.put(verdict, _SPAN_OVERHEAD_BYTES)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if span.parent is None:
                latest_root.set(ref(span))  # some instrumentors never make their span the current one
            current = get_current()
            parent = current if parent_context is None else parent_context
            # Some libraries build a parent context from a span alone.
            is_other = parent is not current
            if attributes := inherited(parent) or (is_other and inherited(current)):
                span.set_attributes(attributes)
            if is_replaying(parent) or (is_other and is_replaying(current)):
                span.set_attribute(attribute_names.REPLAY, True)
        except Exception as fault:
            note_fault(fault)

    def _on_ending(self, span: Span) -> None:
        if adopted_scopes and scope_of(span) in adopted_scopes:
            with suppress_internal_errors:
                safe = scrubbed(span, span.resource)
                replace_content(span, safe.attributes or {}, safe.status, scrubbed_attributes)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            if span_listeners:
                for listener in tuple(span_listeners):
                    listener(self._prepared(span))
            elif self._spans and (context := span.context) and context.trace_flags.sampled:
                attributes = attributes_of(span)
                if not (self.has_replayed and attribute_names.REPLAY in attributes):
                    size = _SPAN_OVERHEAD_BYTES
                    for value in attributes.values():
                        if type(value) is str:
                            size += len(value)
                    self._spans.put(span, size)
        except Exception as fault:
            note_fault(fault)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        deadline = time.monotonic() + timeout_millis / 1000
        results = [sender.flush(remaining(deadline)) for sender in self._senders()]
        return all(results)

    def shutdown(self, seconds: float = math.inf) -> None:
        """Several exit hooks may call this. Together they wait no longer than one would."""
        began = self._exit_began = self._exit_began or time.monotonic()
        latest = time.monotonic() + seconds
        results = [sender.finish(began, latest) for sender in self._senders()]
        if all(results):
            self._exit_began = None

    def _senders(self) -> list[Sender]:
        return [sender for sender in (self._spans, self._verdicts) if sender]

    def _encode(self, spans: list[ReadableSpan]) -> Batch:
        return Batch(encode_spans(map(self._prepared, spans)).SerializeToString(), len(spans))

    def _after_fork(self) -> None:
        self._exit_began = None
        for sender in self._senders():
            sender.reset()

    def _prepared(self, span: ReadableSpan) -> ReadableSpan:
        resource = span.resource
        if self.service and resource.attributes.get("service.name") != self.service:
            resource = resource.merge(Resource({"service.name": self.service}))
        if scope_of(span) != SCOPE or not span.name.isprintable():
            return scrubbed(span, resource)
        return span if resource is span.resource else with_resource(span, resource)


def _encode_verdicts(verdicts: list[LogEvent]) -> Batch:
    return Batch(encode_events(verdicts).SerializeToString(), len(verdicts))

"""A model call as its provider's JSON shows it, whole or streamed, however the caller reads or drops it."""

import gc
import os
import time
from collections.abc import Mapping
from typing import Any, ClassVar

from opentelemetry.context import create_key, get_value, set_value
from opentelemetry.trace import get_current_span

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import OPERATION
from tracegrade._shared.semconv_messages import SemconvMessage
from tracegrade._shared.usage import billed_cost, usage_from
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import ModelSpan, Reply
from tracegrade._tracing.operations import Operation
from tracegrade._tracing.tracer import adopted_scopes, scope_of

Json = Mapping[str, Any]

_CURRENT = create_key("tracegrade.wire")
_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "stream")

_open: set["WireCall"] = set()


class Format:
    """One provider's API."""

    operation: ClassVar[str] = "chat"

    def __init__(self) -> None:
        self.reply = Reply()

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return []

    def read(self, document: Json) -> None:
        """Take in a whole response, or the next event of a stream."""
        raise NotImplementedError

    def answer(self) -> list[SemconvMessage]:
        return []

    def note(self, **values: object) -> None:
        for name, value in values.items():
            if value is not None and value != "":
                setattr(self.reply, name, value)

    def note_usage(self, usage: Json | None) -> None:
        if usage:
            self.reply.usage.update(usage_from(usage))
            self.note(cost=billed_cost(usage))

    def note_error(self, error: object) -> None:
        if error:
            fields = error if isinstance(error, Mapping) else {}
            self.reply.error = str(fields.get("type") or fields.get("code") or "error")


class WireCall(Operation):
    def __init__(self, api: Format, request: Json, model: object, provider: str, host: str | None) -> None:
        self.api = api
        self.is_streaming = False
        self._last_chunk: int | None = None
        self._model_span: ModelSpan | None = None
        parent = get_current_span()
        if scope_of(parent) in adopted_scopes and getattr(parent, "attributes", {}).get(OPERATION) == "chat":
            # The framework has a span for this very call, and lacks only the retries.
            super().__init__(parent)
        else:
            prompt: list[SemconvMessage] = []
            with suppress_internal_errors:
                prompt = api.prompt(request)
            settings = {f"gen_ai.request.{name}": request.get(name) for name in _SETTINGS} | {"server.address": host}
            self._model_span = ModelSpan(model, provider, prompt, operation=api.operation, settings=settings)
            super().__init__(self._model_span.span, self._model_span.context)
            _open.add(self)
        self.context = set_value(_CURRENT, self, self.context)

    def retried(self, count: int) -> None:
        if count and self.span.is_recording():
            self.span.set_attribute(attribute_names.HIDDEN_RETRIES, count)

    def chunk(self, event: Json) -> None:
        if self in _open and self._model_span:
            if self._last_chunk is None:
                self._model_span.first_chunk()
            self._last_chunk = time.time_ns()
            self.api.read(event)

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        if error or not self.is_streaming:
            self.end(error)

    def end(self, error: BaseException | None = None, *, dropped: bool = False) -> None:
        try:
            _open.remove(self)
        except KeyError:
            return
        with suppress_internal_errors:
            self.api.reply.messages = self.api.answer()
        with suppress_internal_errors:
            if self._model_span:
                self._model_span.end(self.api.reply, error, self._last_chunk if dropped else None)


def current_call() -> WireCall | None:
    call = get_value(_CURRENT)
    return call if isinstance(call, WireCall) else None


def end_dropped_calls() -> None:
    """The SDKs' streams hold reference cycles, so only a collection shows that one was dropped."""
    if any(call.is_streaming for call in list(_open)):
        gc.collect()


def end_open_calls() -> None:
    for call in list(_open):
        call.end(dropped=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)

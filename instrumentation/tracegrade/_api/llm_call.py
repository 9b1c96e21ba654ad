"""The span of a model call, for the adapters and for `llm_call`."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import attach, create_key, get_current, get_value
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from tracegrade._shared import attribute_names
from tracegrade._shared import messages as _messages
from tracegrade._shared.json_values import parsed, to_json
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import Message, policy
from tracegrade._tracing.tracer import OPERATION, harmless, is_failure, mark_failed, tracer

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"


@dataclass(slots=True)
class Reply:
    """None is unknown. Input tokens include the cache, and output tokens include reasoning."""

    messages: list[Message] = field(default_factory=list)
    id: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None

    def attributes(self) -> dict[str, Any]:
        values = {
            "gen_ai.response.id": self.id,
            "gen_ai.response.model": self.model,
            "gen_ai.response.finish_reasons": [self.finish_reason] if self.finish_reason else None,
            "gen_ai.usage.input_tokens": self.input_tokens,
            "gen_ai.usage.output_tokens": self.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": self.cached_input_tokens,
            "gen_ai.usage.cache_creation.input_tokens": self.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": self.reasoning_tokens,
            attribute_names.COST: self.cost,
        }
        return {key: value for key, value in values.items() if value is not None}


# Set by a framework adapter, to learn whether a provider adapter below it has recorded the call.
WITNESSED = create_key("tracegrade.witnessed")


class ModelSpan:
    def __init__(
        self,
        model: object,
        provider: str | None,
        messages: list[Message],
        *,
        operation: str = "chat",
        settings: Mapping[str, object] | None = None,
        started: int | None = None,
    ) -> None:
        known = {OPERATION: operation, "gen_ai.provider.name": provider, "gen_ai.request.model": model}
        attributes: dict[str, Any] = {
            key: value for key, value in {**known, **(settings or {})}.items() if isinstance(value, str | int | float)
        }
        self._exchange = None if operation == "embeddings" else implicit_runs.join(messages, started)
        self._turn = self._exchange.turn if self._exchange else 0
        root = self._exchange.root if self._exchange else implicit_runs.current_span()
        parent = set_span_in_context(root)
        name = f"{operation} {model}" if model else operation
        self.span = tracer().start_span(name, parent, SpanKind.CLIENT, attributes, start_time=started)
        self.context = set_span_in_context(self.span, parent)
        self._started = time.monotonic()
        if messages and self.span.is_recording():
            with harmless:
                self.span.set_attribute(INPUT_MESSAGES, policy.messages(messages))
        if isinstance(seen := get_value(WITNESSED), list):
            seen.append(self)

    def first_chunk(self) -> None:
        self.span.set_attribute("gen_ai.response.time_to_first_chunk", time.monotonic() - self._started)

    def end(self, reply: Reply, error: BaseException | None = None, at: int | None = None) -> None:
        failure = type(error).__qualname__ if error and is_failure(error) else None
        if self.span.is_recording():
            with harmless:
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
        if self._exchange:
            self._exchange.replied(self._turn, reply.messages, failure or reply.error)


class LLMCall:
    """What `llm_call` gives to its block."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_input_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost: float | None = None,
    ) -> None:
        """Totals so far: a later value replaces an earlier one. `input_tokens` includes both cache counts."""
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": cached_input_tokens,
            "cache_write_tokens": cache_write_tokens,
        }
        with harmless:
            for name, count in counts.items():
                if count is not None:
                    setattr(self._reply, name, int(count))
            if cost is not None:
                self._reply.cost = float(cost)

    def response(
        self,
        text: str | None = None,
        *,
        tool_calls: Iterable[object] | None = None,
        model: str | None = None,
        id: str | None = None,
    ) -> None:
        """What the model answered. A tool call is `{"id": ..., "name": ..., "arguments": ...}` or a provider's own."""
        with harmless:
            self._reply.model = model or self._reply.model
            self._reply.id = id or self._reply.id
            if text or tool_calls:
                message = {"role": "assistant", "content": text, "tool_calls": list(tool_calls or ())}
                # A copy: the agent may go on to change the arguments before the block ends.
                self._reply.messages = parsed(to_json(_messages.convert(message)))


@contextmanager
def llm_call(model: str, *, provider: str | None = None, messages: object = None) -> Iterator[LLMCall]:
    """Trace a model call made with a client that no adapter knows.

    `messages` is the prompt: a string, or messages in the form of OpenAI, Anthropic, Gemini or the GenAI conventions.
    """
    outside = get_current()
    reply = Reply()
    prompt: list[Message] = []
    span = error = None
    with harmless:
        prompt = _messages.convert(messages)
    with harmless:
        span = ModelSpan(model, provider, prompt)
        attach(span.context)
    try:
        yield LLMCall(reply)
    except BaseException as raised:
        error = raised
        raise
    finally:
        attach(outside)
        if span:
            with harmless:
                span.end(reply, error)

"""`llm_call`, for a model call that the model door does not see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opentelemetry.context import attach, get_current

from tracegrade._shared.json_values import to_json
from tracegrade._shared.semconv_messages import SemconvMessage, convert, parts_of
from tracegrade._shared.usage import Usage
from tracegrade._shared.values import parsed
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import DeclaredModelSpan, Reply
from tracegrade._tracing.model_guards import before_model_call, check_reply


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
        counts = (input_tokens, output_tokens, cached_input_tokens, cache_write_tokens)
        with suppress_internal_errors:
            tokens, output, cached, written = (None if count is None else int(count) for count in counts)
            self._reply.usage.update(Usage(tokens, output, cached, written))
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
        with suppress_internal_errors:
            self._reply.model = model or self._reply.model
            self._reply.id = id or self._reply.id
            if text or tool_calls:
                message = {"role": "assistant", "content": text, "tool_calls": list(tool_calls or ())}
                # A copy: the agent may go on to change the arguments before the block ends.
                self._reply.messages = parsed(to_json(convert(message)))
        check_reply(call["name"] for call in parts_of(self._reply.messages, "tool_call"))


@contextmanager
def llm_call(model: str, *, provider: str | None = None, messages: object = None) -> Iterator[LLMCall]:
    """Trace a model call that Tracegrade does not see by itself: one that uses no HTTP, or a format of its own.

    `messages` is the prompt: a string, or messages in the form of OpenAI, Anthropic, Gemini, Bedrock, LangChain or
    the GenAI conventions.
    """
    before_model_call()
    outside = get_current()
    reply = Reply()
    prompt: list[SemconvMessage] = []
    span = error = None
    with suppress_internal_errors:
        prompt = convert(messages)
    with suppress_internal_errors:
        span = DeclaredModelSpan(model, provider, prompt)
        attach(span.context)
    try:
        yield LLMCall(reply)
    except BaseException as raised:
        error = raised
        raise
    finally:
        attach(outside)
        if span:
            with suppress_internal_errors:
                span.end(reply, error)

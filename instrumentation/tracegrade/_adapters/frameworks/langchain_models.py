"""Calls of LangChain's chat models that do not leave the process over HTTP in a known format."""

import time
from typing import Any

from opentelemetry.context import attach, detach, get_current, get_value, set_value
from opentelemetry.trace import INVALID_SPAN

from tracegrade._adapters.patching import argument
from tracegrade._shared.semconv_messages import convert
from tracegrade._shared.usage import usage_from
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import RECORDED_BY_PROVIDER, ModelSpan, Reply
from tracegrade._tracing.operations import Arguments, Keywords, Operation


def begin_model_call(args: Arguments, kwargs: Keywords) -> Operation | None:
    return None if get_value(RECORDED_BY_PROVIDER) is not None else _Model(args, kwargs)


class _Model(Operation):
    """Records a call afterwards, and only if no provider adapter saw it: Bedrock, Ollama, a model of your own."""

    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        super().__init__(INVALID_SPAN)
        self._model = args[0]
        self._prompt = argument(args, kwargs, 1, "input") or kwargs.get("messages")
        self._started = time.time_ns()
        self._recorded_by_provider: list[object] = []
        self._outside = get_current()
        self.context = set_value(RECORDED_BY_PROVIDER, self._recorded_by_provider)

    def yielded(self, item: object) -> None:
        if not self._recorded_by_provider:
            self.items.append(item)

    def streamed(self) -> object:
        return self.items[0] + self.items[1:] if self.items else None

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        if self._recorded_by_provider:
            return
        token = attach(self._outside)
        with suppress_internal_errors:
            message = result.generations[0].message if hasattr(result, "generations") else result
            # LangChain marks an answer from its own cache with a cost of zero.
            if (getattr(message, "usage_metadata", None) or {}).get("total_cost") != 0:
                known = self._model._get_ls_params()
                prompt = convert(self._model._convert_input(self._prompt).to_messages())
                span = ModelSpan(known.get("ls_model_name"), known.get("ls_provider"), prompt, started=self._started)
                span.end(_reply(message) if message is not None else Reply(), error)
        detach(token)


def _reply(message: Any) -> Reply:
    model = message.response_metadata.get("model_name")
    return Reply(convert(message), model=model, usage=usage_from(message.usage_metadata))

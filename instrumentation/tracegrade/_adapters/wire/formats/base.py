"""The questions that every format answers about a request and its reply."""

from collections.abc import Mapping
from typing import Any

from tracegrade._shared.attribute_names import EMBEDDINGS, UNREAD_REQUEST
from tracegrade._shared.semconv_messages import SemconvMessage, parts_of
from tracegrade._shared.usage import billed_cost, usage_from
from tracegrade._shared.values import as_name, first
from tracegrade._tracing.model_calls import Reply

Json = Mapping[str, Any]

UNFINISHED = ("queued", "in_progress")  # the statuses of a call that goes on in the background
_SETTINGS = ("temperature", "top_p", "seed", "stream", "service_tier", "speed")


class Format:
    """One provider's API. An instance reads one reply."""

    operation = "chat"

    def __init__(self) -> None:
        self.reply = Reply()
        self.is_complete = False  # the stream's last event has come

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return []

    def settings(self, request: Json) -> dict[str, object]:
        """By their names in the GenAI conventions."""
        most_tokens = first(request, "max_tokens", "max_completion_tokens", "max_output_tokens")
        return {**{name: request.get(name) for name in _SETTINGS}, "max_tokens": most_tokens}

    def hosted_tools(self, request: Json) -> list[str]:
        """The tools in the request that the provider would run itself."""
        return []

    def read(self, document: Json) -> None:
        """Take in a whole response, or the next event of a stream."""
        raise NotImplementedError

    def read_headers(self, headers: Mapping[str, str]) -> None:
        """Take in the response's headers, whose names are in lower case."""

    def answer(self) -> list[SemconvMessage]:
        return []

    def asked_tools(self) -> list[str]:
        """The tools that the reply asks the agent to run."""
        return [call["name"] for call in parts_of(self.answer(), "tool_call")]

    def note(self, **values: object) -> None:
        for name, value in values.items():
            if value is not None and value != "":
                setattr(self.reply, name, value)

    def note_usage(self, usage: Json | None) -> None:
        if usage:
            self.reply.usage.update(usage_from(usage))
            self.note(billed=billed_cost(usage))

    def note_tier(self, tier: object) -> None:
        self.reply.usage.tier = as_name(tier) or self.reply.usage.tier

    def note_error(self, error: object) -> None:
        """Only its kind. A provider's message may quote the key that it refused."""
        if error:
            fields = error if isinstance(error, Mapping) else {}
            self.reply.error = str(fields.get("type") or fields.get("status") or fields.get("code") or "error")


class Embeddings(Format):
    """Each provider puts the count of tokens somewhere else, and nothing more is needed."""

    operation = EMBEDDINGS

    def read(self, document: Json) -> None:
        self.note(model=document.get("model"))
        self.note_usage(document.get("usage"))


class Unread(Format):
    """A request to a model provider that no format fits. It may have been billed, so the run's cost is unknown."""

    operation = UNREAD_REQUEST

    def read(self, document: Json) -> None:
        pass

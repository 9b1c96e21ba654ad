"""Cohere's API, in both of its versions. The counts are those that it bills, which leave out its own preamble."""

from tracegrade._adapters.wire.formats.base import Embeddings, Json
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig


class CohereChat(Chat):
    def read(self, document: Json) -> None:
        self.is_complete = document.get("type") == "message-end"
        body = document.get("delta") or document
        self.note(id=document.get("id"), finish_reason=(body.get("finish_reason") or "").lower())
        self.note_error(body.get("error"))
        self.note_usage(dig(body, "usage", "billed_units"))
        message = body.get("message") or {}
        content, calls = message.get("content"), message.get("tool_calls")
        # An event holds one block or one call where a whole reply holds a list.
        pieces = {
            "content": [content] if isinstance(content, dict) else content,
            "tool_calls": [{**calls, "index": document.get("index", 0)}] if isinstance(calls, dict) else calls,
        }
        self.read_message(pieces, whole="delta" not in document)


class CohereChatV1(Chat):
    def prompt(self, request: Json) -> list[SemconvMessage]:
        history = [
            {"role": turn.get("role"), "content": turn.get("message")} for turn in request.get("chat_history") or ()
        ]
        results = [
            {"role": "tool", "name": dig(result, "call", "name"), "content": result.get("outputs")}
            for result in request.get("tool_results") or ()
        ]
        said = [request["message"]] if request.get("message") else []
        return convert(request.get("preamble"), "system") + convert([*history, *said, *results])

    def hosted_tools(self, request: Json) -> list[str]:
        return [connector["id"].replace("-", "_") for connector in request.get("connectors") or ()]

    def read(self, document: Json) -> None:
        kind = document.get("event_type")
        self.is_complete = kind == "stream-end"
        if kind in (None, "text-generation", "tool-calls-generation"):
            self.read_message({"content": document.get("text"), "tool_calls": v1_tool_calls(document)}, whole=True)
        response = document.get("response") or document
        self.note(id=response.get("response_id"), finish_reason=(document.get("finish_reason") or "").lower())
        self.note_usage(dig(response, "meta", "billed_units"))


class CohereEmbeddings(Embeddings):
    def read(self, document: Json) -> None:
        self.note_usage(dig(document, "meta", "billed_units"))


def v1_tool_calls(reply: Json) -> list[Json]:
    calls = reply.get("tool_calls") or ()
    return [{"function": {"name": call.get("name"), "arguments": call.get("parameters")}} for call in calls]

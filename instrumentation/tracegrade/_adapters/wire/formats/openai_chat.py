"""OpenAI's chat completions, which Azure, Groq, Mistral, OpenRouter, vLLM and most gateways also speak."""

from typing import Any

from tracegrade._adapters.wire.formats.base import Format, Json
from tracegrade._adapters.wire.formats.openai_responses import hosted_tools_in
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig


class Chat(Format):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: dict[object, dict[str, Any]] = {}
        self._asked_in_other_choices: list[str] = []

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return convert(request.get("messages", request.get("prompt")))

    def hosted_tools(self, request: Json) -> list[str]:
        return hosted_tools_in(request) + ["web_search"] * (request.get("web_search_options") is not None)

    def read(self, document: Json) -> None:
        self.note(id=document.get("id"), model=document.get("model"))
        self.note_error(document.get("error"))
        self.note_usage(document.get("usage") or dig(document, "x_groq", "usage"))
        self.note_tier(document.get("service_tier"))
        if document.get("system_fingerprint") == "fp_ollama":
            self.note(provider="ollama")
        for choice in document.get("choices") or ():
            message = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            if choice.get("index"):
                # Further choices are alternatives to the first, not more actions. The agent may still pick one.
                self._asked_in_other_choices += filter(None, (_function(call).get("name") for call in _calls(message)))
            else:
                self.note(finish_reason=choice.get("finish_reason"))
                self.read_message(message, whole="message" in choice)

    def read_message(self, message: Json, whole: bool) -> None:
        content = message.get("content") or message.get("refusal")
        blocks = content if isinstance(content, list) else [{"text": content}]
        self._text += [text for block in blocks if isinstance(text := block.get("text"), str)]
        for piece in _calls(message):
            self._add_to_call(piece, whole)

    def answer(self) -> list[SemconvMessage]:
        message = {"role": "assistant", "content": "".join(self._text), "tool_calls": list(self._calls.values())}
        return convert(message) if self._text or self._calls else []

    def asked_tools(self) -> list[str]:
        return super().asked_tools() + self._asked_in_other_choices

    def _add_to_call(self, piece: Json, whole: bool) -> None:
        slot = len(self._calls) if whole else piece.get("index", 0)
        earlier = self._calls.get(slot)
        if earlier and piece.get("id") and earlier["id"] not in (None, piece["id"]):
            # Some servers stream every call under one index.
            self._calls[object()] = self._calls.pop(slot)
        call = self._calls.setdefault(slot, {"id": None, "name": None, "arguments": ""})
        function = _function(piece)
        call["id"] = piece.get("id") or call["id"]
        call["name"] = function.get("name") or call["name"]
        arguments = function.get("arguments") or function.get("input") or ""
        call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments


class Completions(Chat):
    operation = "text_completion"


def _calls(message: Json) -> list[Json]:
    legacy: list[Json] = [{"index": 0, "function": message["function_call"]}] if message.get("function_call") else []
    return message.get("tool_calls") or legacy


def _function(call: Json) -> Json:
    return call.get("function") or call.get("custom") or {}

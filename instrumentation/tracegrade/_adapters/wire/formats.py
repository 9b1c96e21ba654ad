"""The request and response formats of OpenAI and Anthropic."""

from typing import Any

from tracegrade._adapters.wire.call import Format, Json
from tracegrade._shared.semconv_messages import SemconvMessage, convert


class Chat(Format):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: dict[object, dict[str, Any]] = {}

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return convert(request.get("messages", request.get("prompt")))

    def read(self, document: Json) -> None:
        self.note(id=document.get("id"), model=document.get("model"))
        self.note_error(document.get("error"))
        self.note_usage(document.get("usage"))
        # Further choices are alternatives to the first, not more actions.
        for choice in (each for each in document.get("choices") or () if not each.get("index")):
            self.note(finish_reason=choice.get("finish_reason"))
            message = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            if isinstance(text := message.get("content") or message.get("refusal"), str):
                self._text.append(text)
            legacy = [{"index": 0, "function": message["function_call"]}] if message.get("function_call") else []
            for piece in message.get("tool_calls") or legacy:
                self._add_to_call(piece, whole="message" in choice)

    def answer(self) -> list[SemconvMessage]:
        message = {"role": "assistant", "content": "".join(self._text), "tool_calls": list(self._calls.values())}
        return convert(message) if self._text or self._calls else []

    def _add_to_call(self, piece: Json, whole: bool) -> None:
        slot = len(self._calls) if whole else piece.get("index", 0)
        earlier = self._calls.get(slot)
        if earlier and piece.get("id") and earlier["id"] not in (None, piece["id"]):
            # Some servers stream every call under one index.
            self._calls[object()] = self._calls.pop(slot)
        call = self._calls.setdefault(slot, {"id": None, "name": None, "arguments": ""})
        function = piece.get("function") or piece.get("custom") or {}
        call["id"] = piece.get("id") or call["id"]
        call["name"] = function.get("name") or call["name"]
        arguments = function.get("arguments") or function.get("input") or ""
        call["arguments"] = call["arguments"] + arguments if isinstance(arguments, str) else arguments


class Completions(Chat):
    operation = "text_completion"


class Embeddings(Format):
    operation = "embeddings"

    def read(self, document: Json) -> None:
        self.note(model=document.get("model"))
        self.note_usage(document.get("usage"))


class Responses(Format):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return convert(request.get("instructions"), "system") + convert(request.get("input"))

    def read(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "response.output_text.delta":
            self._unfinished_text.append(document["delta"])
        elif kind == "response.output_item.done":
            self._items.append(document["item"])
            self._unfinished_text.clear()
        elif kind == "error":
            self.note_error(document.get("error") or {"code": document.get("code")})
        elif response := document.get("response") if kind else document:
            self.note(id=response.get("id"), model=response.get("model"))
            self.note_error(response.get("error"))
            self.note_usage(response.get("usage"))
            stopped = "stop" if response.get("status") == "completed" else None
            self.note(finish_reason=(response.get("incomplete_details") or {}).get("reason", stopped))
            if response.get("output"):
                self._items = list(response["output"])
                self._unfinished_text.clear()

    def answer(self) -> list[SemconvMessage]:
        messages = convert([*self._items, "".join(self._unfinished_text)], "assistant")
        parts = [part for message in messages for part in message["parts"]]
        return [{"role": "assistant", "parts": parts}] if parts else []


class AnthropicMessages(Format):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._usage: dict[str, Any] = {}

    def prompt(self, request: Json) -> list[SemconvMessage]:
        system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
        return convert([*system, *request.get("messages", ())])

    def read(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "content_block_start":
            self._blocks[document["index"]] = dict(document["content_block"])
        elif kind == "content_block_delta":
            block = self._blocks.setdefault(document["index"], {"type": "text"})
            for source, target in (("text", "text"), ("thinking", "thinking"), ("partial_json", "arguments")):
                if piece := document["delta"].get(source):
                    block[target] = block.get(target, "") + piece
        else:
            message = document.get("message") or document
            stop_reason = (message.get("delta") or message).get("stop_reason")
            self.note(id=message.get("id"), model=message.get("model"), finish_reason=stop_reason)
            self.note_error(document.get("error"))
            self._blocks.update(enumerate(message.get("content") or ()))
            self._add_usage(message.get("usage") or {}, is_final=kind != "message_start")

    def answer(self) -> list[SemconvMessage]:
        return convert({"role": "assistant", "content": list(self._blocks.values())}) if self._blocks else []

    def _add_usage(self, usage: Json, is_final: bool) -> None:
        """Each event repeats only some counts. The first event's output count is a placeholder."""
        self._usage.update({name: value for name, value in usage.items() if value is not None})
        if usage:
            self.note_usage(self._usage if is_final else {**self._usage, "output_tokens": None})

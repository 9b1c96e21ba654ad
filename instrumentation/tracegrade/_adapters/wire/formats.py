"""The request and response formats of OpenAI and Anthropic."""

from typing import Any

from tracegrade._adapters.wire.call import Format, Json
from tracegrade._shared.messages import Message, convert


class _OpenAI(Format):
    def note_usage(self, usage: Json | None, input_name: str, output_name: str) -> None:
        if usage:
            cache = usage.get(f"{input_name}_details") or {}
            self.note(
                input_tokens=usage.get(input_name),
                output_tokens=usage.get(output_name),
                cached_input_tokens=cache.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
                cache_write_tokens=cache.get("cache_write_tokens"),
                reasoning_tokens=(usage.get(f"{output_name}_details") or {}).get("reasoning_tokens"),
                cost=usage["cost"] if isinstance(usage.get("cost"), int | float) else None,
            )


class Chat(_OpenAI):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: dict[object, dict[str, Any]] = {}

    def prompt(self, request: Json) -> list[Message]:
        return convert(request.get("messages", request.get("prompt")))

    def read(self, document: Json) -> None:
        self.note(id=document.get("id"), model=document.get("model"))
        self.note_error(document.get("error"))
        self.note_usage(document.get("usage"), "prompt_tokens", "completion_tokens")
        # Further choices are alternatives to the first, not more actions.
        for choice in (each for each in document.get("choices") or () if not each.get("index")):
            self.note(finish_reason=choice.get("finish_reason"))
            message = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            if isinstance(text := message.get("content") or message.get("refusal"), str):
                self._text.append(text)
            legacy = [{"index": 0, "function": message["function_call"]}] if message.get("function_call") else []
            for piece in message.get("tool_calls") or legacy:
                self._add_to_call(piece, whole="message" in choice)

    def answer(self) -> list[Message]:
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


class Embeddings(_OpenAI):
    operation = "embeddings"

    def read(self, document: Json) -> None:
        self.note(model=document.get("model"))
        self.note_usage(document.get("usage"), "prompt_tokens", "completion_tokens")


class Responses(_OpenAI):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []

    def prompt(self, request: Json) -> list[Message]:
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
            self.note_usage(response.get("usage"), "input_tokens", "output_tokens")
            stopped = "stop" if response.get("status") == "completed" else None
            self.note(finish_reason=(response.get("incomplete_details") or {}).get("reason", stopped))
            if response.get("output"):
                self._items = list(response["output"])
                self._unfinished_text.clear()

    def answer(self) -> list[Message]:
        messages = convert([*self._items, "".join(self._unfinished_text)], "assistant")
        parts = [part for message in messages for part in message["parts"]]
        return [{"role": "assistant", "parts": parts}] if parts else []


class AnthropicMessages(Format):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._usage: dict[str, int] = {}

    def prompt(self, request: Json) -> list[Message]:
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
            self._note_usage(message.get("usage") or {}, is_final=kind != "message_start")

    def answer(self) -> list[Message]:
        return convert({"role": "assistant", "content": list(self._blocks.values())}) if self._blocks else []

    def _note_usage(self, usage: Json, is_final: bool) -> None:
        self._usage.update({name: count for name, count in usage.items() if isinstance(count, int)})
        read, written = self._usage.get("cache_read_input_tokens"), self._usage.get("cache_creation_input_tokens")
        if "input_tokens" in self._usage:
            # Anthropic's input count leaves the cache out.
            total = self._usage["input_tokens"] + (read or 0) + (written or 0)
            self.note(input_tokens=total, cached_input_tokens=read, cache_write_tokens=written)
        if is_final and usage:
            self.note(output_tokens=self._usage.get("output_tokens"))

"""Amazon Bedrock: Converse, and InvokeModel, whose bodies are those of each model's maker."""

from collections.abc import Mapping
from typing import Any

from tracegrade._adapters.wire.formats.anthropic import AnthropicMessages
from tracegrade._adapters.wire.formats.base import Embeddings, Format, Json, Unread
from tracegrade._adapters.wire.formats.cohere import v1_tool_calls
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.usage import usage_from
from tracegrade._shared.values import dig, first, parsed

_SETTINGS = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxTokens"}
# Each count's name in Converse's usage, in InvokeModel's headers, and in the last event of its streams.
_COUNTS = (
    ("inputTokens", "x-amzn-bedrock-input-token-count", "inputTokenCount"),
    ("outputTokens", "x-amzn-bedrock-output-token-count", "outputTokenCount"),
    ("cacheReadInputTokens", "x-amzn-bedrock-cache-read-input-token-count", "cacheReadInputTokenCount"),
    ("cacheWriteInputTokens", "x-amzn-bedrock-cache-write-input-token-count", "cacheWriteInputTokenCount"),
)
_NOT_TEXT_MODELS = ("image", "canvas", "stability.", "rerank", "reel")


class Converse(Format):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._inputs: dict[int, str] = {}

    def prompt(self, request: Json) -> list[SemconvMessage]:
        system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
        return convert([*system, *request.get("messages", ())])

    def settings(self, request: Json) -> dict[str, object]:
        return {name: dig(request, "inferenceConfig", key) for name, key in _SETTINGS.items()}

    def hosted_tools(self, request: Json) -> list[str]:
        return [
            tool["systemTool"]["name"] for tool in dig(request, "toolConfig", "tools") or () if "systemTool" in tool
        ]

    def read(self, document: Json) -> None:
        if start := document.get("contentBlockStart"):
            self._blocks[start.get("contentBlockIndex", 0)] = dict(start["start"])
        elif change := document.get("contentBlockDelta"):
            self._add_to_block(change.get("contentBlockIndex", 0), change["delta"])
        self._blocks.update(enumerate(dig(document, "output", "message", "content") or ()))
        self.note(finish_reason=(document.get("messageStop") or document).get("stopReason"))
        self.note_error(document.get("error"))
        figures = document.get("metadata") or document
        if usage := figures.get("usage"):
            self.note_usage({**usage, "speed": dig(figures, "performanceConfig", "latency")})
        self.note_tier(dig(figures, "serviceTier", "type"))
        self.is_complete = "metadata" in document

    def answer(self) -> list[SemconvMessage]:
        for index, text in self._inputs.items():
            self._blocks[index].setdefault("toolUse", {})["input"] = parsed(text)
        return convert({"role": "assistant", "content": list(self._blocks.values())}) if self._blocks else []

    def _add_to_block(self, index: int, delta: Json) -> None:
        block = self._blocks.setdefault(index, {})
        if "text" in delta:
            block["text"] = block.get("text", "") + delta["text"]
        elif "toolUse" in delta:
            self._inputs[index] = self._inputs.get(index, "") + delta["toolUse"].get("input", "")
        elif "reasoningContent" in delta:
            thought = block.setdefault("reasoningContent", {"reasoningText": {"text": ""}})["reasoningText"]
            thought["text"] += delta["reasoningContent"].get("text") or ""


class _Invoked(Format):
    """Bedrock gives the counts beside the maker's reply, which often has none of its own."""

    def read_headers(self, headers: Mapping[str, str]) -> None:
        self._note_counts({name: headers.get(header) for name, header, _ in _COUNTS})
        self.note_tier(headers.get("x-amzn-bedrock-service-tier"))

    def read(self, document: Json) -> None:
        super().read(document)
        if metrics := document.get("amazon-bedrock-invocationMetrics"):
            self._note_counts({name: metrics.get(key) for name, _, key in _COUNTS})

    def _note_counts(self, counts: Json) -> None:
        if self.reply.usage.output is None:
            self.reply.usage.update(usage_from(counts))


class _PlainText(Chat):
    """Titan, Llama, Mistral and Command, which each have their own names for a prompt and its text."""

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return convert(first(request, "messages", "prompt", "inputText", "message"))

    def read(self, document: Json) -> None:
        super().read(document)
        result = dig(first(document, "results", "outputs", "generations"), 0) or document
        text = first(result, "outputText", "generation", "text", "completion")
        self.read_message({"content": text, "tool_calls": v1_tool_calls(result)}, whole=True)
        self.note(finish_reason=first(result, "completionReason", "stop_reason", "finish_reason"))


class _TitanEmbeddings(Embeddings):
    def read(self, document: Json) -> None:
        self.note_usage({"input_tokens": document.get("inputTextTokenCount")})


class _InvokedAnthropic(_Invoked, AnthropicMessages):
    pass


class _InvokedNova(_Invoked, Converse):
    pass


class _InvokedText(_Invoked, _PlainText):
    pass


class _InvokedEmbeddings(_Invoked, _TitanEmbeddings):
    pass


def invoked_format(model: str, request: Json) -> type[Format]:
    """The model may be named by the ARN of a profile, which says nothing, so the body has a say too."""
    if "embed" in model or "texts" in request or request.keys() & {"dimensions", "normalize", "embeddingConfig"}:
        return _InvokedEmbeddings
    if "taskType" in request or any(word in model for word in _NOT_TEXT_MODELS):
        return Unread
    if "anthropic_version" in request or ("anthropic." in model and "prompt" not in request):
        return _InvokedAnthropic
    if "nova" in model or request.keys() & {"schemaVersion", "inferenceConfig"}:
        return _InvokedNova
    return _InvokedText

"""Google's Gemini API, which Vertex AI serves too."""

import re
from typing import Any

from tracegrade._adapters.wire.formats.base import Embeddings, Format, Json
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import as_dict, dig, first

_RUN_BY_THE_AGENT = ("function_declarations", "computer_use")
_WEB_SEARCHES = ("google_search", "google_search_retrieval", "enterprise_web_search")
_SETTINGS = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxOutputTokens", "seed": "seed"}


class GenerateContent(Format):
    operation = "generate_content"

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[dict[str, Any]] = []
        self._searches: list[Json] = []
        self._asked_in_other_candidates: list[str] = []

    def prompt(self, request: Json) -> list[SemconvMessage]:
        instruction = first(request, "systemInstruction", "system_instruction")
        return convert({**instruction, "role": "system"} if instruction else None) + convert(request.get("contents"))

    def settings(self, request: Json) -> dict[str, object]:
        settings = {name: dig(request, "generationConfig", key) for name, key in _SETTINGS.items()}
        return {**settings, "service_tier": first(request, "serviceTier", "service_tier")}

    def hosted_tools(self, request: Json) -> list[str]:
        tools = request.get("tools") or []
        names = []
        for tool in tools if isinstance(tools, list) else [tools]:
            for key, settings in tool.items():
                kind = re.sub("(?=[A-Z])", "_", key).lower()
                if kind == "mcp_servers":
                    names += ["mcp", *(server["name"] for server in settings if server.get("name"))]
                elif settings is not None and kind not in _RUN_BY_THE_AGENT:
                    names += [kind, "web_search"] if kind in _WEB_SEARCHES else [kind]
        return names

    def read(self, document: Json) -> None:
        self.note(id=document.get("responseId"), model=document.get("modelVersion"))
        self.note_error(document.get("error"))
        self.note_usage(document.get("usageMetadata"))
        for candidate in document.get("candidates") or ():
            parts = dig(candidate, "content", "parts") or ()
            if candidate.get("index"):
                self._asked_in_other_candidates += filter(None, (dig(part, "functionCall", "name") for part in parts))
                continue
            self.note(finish_reason=(candidate.get("finishReason") or "").lower())
            if queries := dig(candidate, "groundingMetadata", "webSearchQueries"):
                self._searches = [{"groundingMetadata": {"webSearchQueries": queries}}]
            for part in parts:
                last = self._parts[-1] if self._parts else {}
                if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
                    last["text"] += part["text"]
                else:
                    self._parts.append(dict(part))

    def answer(self) -> list[SemconvMessage]:
        parts = [*self._searches, *self._parts]
        return convert({"role": "model", "parts": parts}) if parts else []

    def asked_tools(self) -> list[str]:
        return super().asked_tools() + self._asked_in_other_candidates


class EmbedContent(Embeddings):
    def read(self, document: Json) -> None:
        counts = [dig(each, "embeddings", "statistics", "token_count") for each in document.get("predictions") or ()]
        tokens = sum(counts) if counts and None not in counts else None
        self.note_usage({"input_tokens": as_dict(document.get("usageMetadata")).get("promptTokenCount", tokens)})

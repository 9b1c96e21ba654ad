"""The Google GenAI client, on the Gemini API and on Vertex AI."""

import re
from types import ModuleType
from typing import Any

from tracegrade._adapters.patching import argument, trace_methods
from tracegrade._adapters.wire.call import Format, Json, WireCall, current_call
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import parsed
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.operations import Arguments, Keywords

_PATH = re.compile(r"([^/]+):(?:generateContent|streamGenerateContent)")


class _GenerateContent(Format):
    operation = "generate_content"

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[dict[str, Any]] = []

    def prompt(self, request: Json) -> list[SemconvMessage]:
        instruction = request.get("systemInstruction")
        return convert({**instruction, "role": "system"} if instruction else None) + convert(request.get("contents"))

    def read(self, document: Json) -> None:
        self.note(id=document.get("responseId"), model=document.get("modelVersion"))
        self.note_usage(document.get("usageMetadata"))
        for candidate in (each for each in document.get("candidates") or () if not each.get("index")):
            self.note(finish_reason=candidate.get("finishReason", "").lower())
            for part in (candidate.get("content") or {}).get("parts") or ():
                last = self._parts[-1] if self._parts else {}
                if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
                    last["text"] += part["text"]
                else:
                    self._parts.append(dict(part))

    def answer(self) -> list[SemconvMessage]:
        return convert({"role": "model", "parts": self._parts}) if self._parts else []


class _Call(WireCall):
    attempts = 0

    def yielded(self, item: Any) -> None:
        self.chunk(parsed(item.body) or {})

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        with suppress_internal_errors:
            if body := getattr(result, "body", None):
                self.api.read(parsed(body))
        self.end(error)


def install(module: ModuleType) -> None:
    client = module.BaseApiClient
    trace_methods(client, ("request", "request_streamed", "async_request", "async_request_streamed"), _begin)
    trace_methods(client, ("_request_once", "_async_request_once"), _count_attempt)


def _begin(args: Arguments, kwargs: Keywords) -> _Call | None:
    path = _PATH.search(argument(args, kwargs, 2, "path"))
    if path is None:
        return None
    provider = "gcp.vertex_ai" if args[0].vertexai else "gcp.gemini"
    return _Call(_GenerateContent(), argument(args, kwargs, 3, "request_dict"), path[1], provider, None)


def _count_attempt(args: Arguments, kwargs: Keywords) -> None:
    if isinstance(call := current_call(), _Call):
        call.retried(call.attempts)
        call.attempts += 1

"""Ollama's own API."""

from tracegrade._adapters.wire.formats.base import Embeddings, Json
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig

_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "num_predict", "seed": "seed"}


class OllamaChat(Chat):
    def prompt(self, request: Json) -> list[SemconvMessage]:
        # Calls have no ids, so a result is tied to its call by the tool's name.
        messages = [{"name": message.get("tool_name"), **message} for message in request.get("messages") or ()]
        return convert(request.get("system"), "system") + convert(messages or request.get("prompt"))

    def settings(self, request: Json) -> dict[str, object]:
        return {name: dig(request, "options", key) for name, key in _SETTINGS.items()}

    def read(self, document: Json) -> None:
        self.note(model=document.get("model"), finish_reason=document.get("done_reason"))
        self.note_error(document.get("error"))
        self.read_message(document.get("message") or {"content": document.get("response")}, whole=True)
        self.is_complete = bool(document.get("done"))
        if self.is_complete:
            counts = {"input_tokens": document.get("prompt_eval_count"), "output_tokens": document.get("eval_count")}
            self.note_usage(counts)


class OllamaGenerate(OllamaChat):
    operation = "text_completion"


class OllamaEmbeddings(Embeddings):
    def read(self, document: Json) -> None:
        self.note(model=document.get("model"))
        self.note_usage({"input_tokens": document.get("prompt_eval_count")})

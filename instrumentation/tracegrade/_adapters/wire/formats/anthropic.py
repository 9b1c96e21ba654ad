"""Anthropic's Messages API, also as Bedrock and Vertex AI serve it."""

import re
from typing import Any

from tracegrade._adapters.wire.formats.base import Format, Json
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig, parsed

_RUN_BY_THE_AGENT = ("custom", "bash", "text_editor", "computer", "memory", "browser")
_TOOL_VERSION = re.compile(r"_\d{8}$")
# The names under which the code tool's calls come back.
_CODE_TOOLS = ("bash_code_execution", "text_editor_code_execution")


class AnthropicMessages(Format):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._inputs: dict[int, str] = {}
        self._usage: dict[str, Any] = {}

    def prompt(self, request: Json) -> list[SemconvMessage]:
        system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
        return convert([*system, *request.get("messages", ())])

    def hosted_tools(self, request: Json) -> list[str]:
        names = []
        for server in request.get("mcp_servers") or ():
            names += ["mcp", server.get("name"), *(dig(server, "tool_configuration", "allowed_tools") or ())]
        for tool in request.get("tools") or ():
            kind = _TOOL_VERSION.sub("", tool.get("type") or "custom")
            if kind == "mcp_toolset":
                names += [name for name, config in (tool.get("configs") or {}).items() if config.get("enabled", True)]
            elif not kind.startswith(_RUN_BY_THE_AGENT):
                names += [tool.get("name") or kind, *(_CODE_TOOLS if kind == "code_execution" else ())]
        return [name for name in names if isinstance(name, str)]

    def read(self, document: Json) -> None:
        kind = document.get("type")
        self.is_complete = kind == "message_stop"
        if kind == "content_block_start":
            self._blocks[document["index"]] = dict(document["content_block"])
        elif kind == "content_block_delta":
            index, delta = document["index"], document["delta"]
            block = self._blocks.setdefault(index, {"type": "text"})
            for key in ("text", "thinking"):
                if piece := delta.get(key):
                    block[key] = block.get(key, "") + piece
            if piece := delta.get("partial_json"):
                self._inputs[index] = self._inputs.get(index, "") + piece
        else:
            message = document.get("message") or document
            stop_reason = (message.get("delta") or message).get("stop_reason")
            self.note(id=message.get("id"), model=message.get("model"), finish_reason=stop_reason)
            self.note_error(document.get("error"))
            self._blocks.update(enumerate(message.get("content") or ()))
            self._add_usage(message.get("usage") or {}, is_final=kind != "message_start")

    def answer(self) -> list[SemconvMessage]:
        for index, text in self._inputs.items():
            self._blocks[index]["input"] = parsed(text)
        return convert({"role": "assistant", "content": list(self._blocks.values())}) if self._blocks else []

    def _add_usage(self, usage: Json, is_final: bool) -> None:
        """Each event repeats only some counts. The first event's output count is a placeholder."""
        self._usage.update({name: value for name, value in usage.items() if value is not None})
        if usage:
            self.note_usage(self._usage if is_final else {**self._usage, "output_tokens": None})

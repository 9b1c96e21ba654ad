"""OpenAI's Responses API."""

import re

from tracegrade._adapters.wire.formats.base import UNFINISHED, Format, Json
from tracegrade._shared.semconv_messages import SemconvMessage, convert
from tracegrade._shared.values import dig

_RUN_BY_THE_AGENT = {"function", "custom", "namespace", "local_shell", "apply_patch", "computer", "computer_use"}
_BUILT_IN_CALLS = {f"{tool}_call": tool for tool in ("shell", "local_shell", "apply_patch", "computer")}
_TOOL_VERSION = re.compile(r"(_preview)?(_\d{4}_\d\d_\d\d)?$")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Format):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []
        self._begun: list[Json] = []

    def prompt(self, request: Json) -> list[SemconvMessage]:
        return convert(request.get("instructions"), "system") + convert(request.get("input"))

    def hosted_tools(self, request: Json) -> list[str]:
        return hosted_tools_in(request)

    def read(self, document: Json) -> None:
        kind = document.get("type")
        self.is_complete = kind in _LAST_EVENTS
        if kind == "response.output_text.delta":
            self._unfinished_text.append(document["delta"])
        elif kind == "response.output_item.added":
            self._begun.append(document["item"])
        elif kind == "response.output_item.done":
            self._items.append(document["item"])
            self._unfinished_text.clear()
        elif kind == "error":
            self.note_error(document.get("error") or {"code": document.get("code")})
        elif response := document.get("response") if kind else document:
            self.note(id=response.get("id"), model=response.get("model"))
            self.note_error(response.get("error"))
            if usage := response.get("usage"):
                self.note_usage({**usage, "tool_usage": response.get("tool_usage")})
            self.note_tier(response.get("service_tier"))
            if not kind or response.get("background"):
                self.reply.is_queued = response.get("status") in UNFINISHED
            stopped = "stop" if response.get("status") == "completed" else None
            self.note(finish_reason=(response.get("incomplete_details") or {}).get("reason", stopped))
            if response.get("output"):
                self._items = list(response["output"])
                self._unfinished_text.clear()

    def answer(self) -> list[SemconvMessage]:
        messages = convert([*self._items, "".join(self._unfinished_text)], "assistant")
        parts = [part for message in messages for part in message["parts"]]
        return [{"role": "assistant", "parts": parts}] if parts else []

    def asked_tools(self) -> list[str]:
        # A hosted shell makes the same item as a local one, and its output follows in the same reply.
        answered = {item.get("call_id") for item in self._items if str(item.get("type")).endswith("_call_output")}
        asked = [
            item.get("name") if kind in ("function_call", "custom_tool_call") else _BUILT_IN_CALLS.get(kind)
            for item in (*self._items, *self._begun)
            if (kind := item.get("type")) and item.get("call_id") not in answered
        ]
        return list(dict.fromkeys(filter(None, asked)))


class Compaction(Responses):
    """Its output is the shortened history, so the tool calls in it are old ones."""

    def answer(self) -> list[SemconvMessage]:
        return []

    def asked_tools(self) -> list[str]:
        return []


def hosted_tools_in(request: Json) -> list[str]:
    """A kind of tool that is not known here counts as hosted, since the agent's own are all known."""
    names = []
    for tool in request.get("tools") or ():
        kind = _TOOL_VERSION.sub("", tool.get("type") or "function", count=1)
        if kind in ("mcp", "mcp_server"):
            allowed = tool.get("allowed_tools") or ()
            names += ["mcp", tool.get("server_label") or tool.get("name")]
            names += allowed.get("tool_names") or () if isinstance(allowed, dict) else allowed
        elif kind == "shell":
            names += [kind] * (dig(tool, "environment", "type") not in (None, "local"))
        elif kind not in _RUN_BY_THE_AGENT and tool.get("execution") != "client":
            names.append(kind)
    return [name for name in names if isinstance(name, str)]

"""Chat transcripts become the spans that an instrumented agent would have sent."""

import hashlib
import json
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import Message, ToolResult, messages_from, tool_call_from
from tracegrade._shared.semconv_messages import as_semconv
from tracegrade._shared.usage import usage_from
from tracegrade._shared.usage_attributes import usage_attributes
from tracegrade._shared.values import as_count, as_dict, as_name, as_text, first
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.files.conversion import Notice, Record, SpanWriter, set_attributes
from tracegrade_scorers.reading.files.span_dumps import time_ns
from tracegrade_scorers.reading.labels import label_attributes

_ITEM_TYPES = ("function_call", "function_call_output", "reasoning", "human", "ai", "tool", "system")
_KNOWN_ROLES = ("system", "user", "assistant", "tool")
_CALL_TYPES = ("tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call")
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_NO_NAME = "(no name)"


def is_message(document: Any) -> bool:
    return isinstance(document, dict) and ("role" in document or document.get("type") in _ITEM_TYPES)


def transcript_records(transcript: dict[str, Any], ordinal: int, label: dict[str, str] | None = None) -> list[Record]:
    """Ids come from the content and its place in the file, so that importing a file twice stores it once."""
    content = json.dumps([ordinal, transcript], sort_keys=True)
    writer = _Writer(transcript, hashlib.blake2b(content.encode(), digest_size=16).hexdigest())
    for number, raw in enumerate(transcript["messages"], 1):
        if not is_message(raw) or not (as_name(raw.get("role")) or raw.get("type") in _ITEM_TYPES):
            raise ValueError(f"message {number} of the transcript has no role")
        for message in messages_from([_with_named_calls(raw)]):
            writer.add(message, raw, f"message {number}")
    return [*writer.notices, *writer.finish(label or _own_label(transcript))]


def _own_label(transcript: dict[str, Any]) -> dict[str, str]:
    success = transcript.get("success")
    if "task_id" not in transcript or not isinstance(success, bool):
        return {}
    return label_attributes(Label(as_text(transcript["task_id"]), as_count(transcript.get("trial")), success, []))


def _with_named_calls(raw: dict[str, Any]) -> dict[str, Any]:
    """A call without a name still took a step, and its result must not go to another call."""

    def named(call: Any) -> Any:
        if not isinstance(call, dict) or tool_call_from(call):
            return call
        for key in ("function", "custom"):
            if call.get(key):
                return call | {key: as_dict(call[key]) | {"name": _NO_NAME}}
        return call | {"name": _NO_NAME}

    def part(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        calls = {key: named(value[key]) for key in _CALL_KEYS if value.get(key)}
        return named(value) if as_name(value.get("type")) in _CALL_TYPES else value | calls

    listed = {key: list(map(part, raw[key])) for key in ("content", "parts") if isinstance(raw.get(key), list)}
    if isinstance(raw.get("tool_calls"), list):
        listed["tool_calls"] = list(map(named, raw["tool_calls"]))
    return dict(part(raw)) | listed


class _Writer:
    def __init__(self, transcript: dict[str, Any], trace_id: str) -> None:
        self._transcript = transcript
        self.notices: list[Notice] = []
        start = time_ns(transcript.get("start_time"))
        self._trace = SpanWriter(trace_id, {"service.name": transcript.get("service")}, start)
        self._timed = start > 0
        self._root = self._trace.add_agent(transcript.get("agent"))
        self._unsent: list[Message] = []  # each call records only what is new, to keep the size linear
        self._waiting: list[Span] = []
        self._request: str | None = None
        self._answer: str | None = None

    def add(self, message: Message, raw: dict[str, Any], place: str) -> None:
        end = time_ns(raw.get("timestamp")) if self._timed else 0
        for result in message.results:
            self._settle(result, end, place)
        if any(call.name == _NO_NAME for call in message.calls):
            self.notices.append(Notice(f"has a tool call with no name, which is shown as {_NO_NAME}", place))
        if message.role not in _KNOWN_ROLES and (message.calls or raw.get("usage")):
            message.role = "assistant"  # transcripts of several agents give each one's name as the role
        elif message.role not in _KNOWN_ROLES and not message.results:
            kind = "has a message of unknown role, which counts as neither the user's nor a model call"
            self.notices.append(Notice(kind, f"{place}, '{message.role[:40]}'"))
        greeting = self._request is None and not message.calls and not raw.get("usage")
        if message.role != "assistant" or greeting:
            self._unsent.append(message)
            if message.role == "user" and message.text:
                self._request = self._request or message.text
                self._trace.now = max(self._trace.now, end)
        elif raw.get("type") == "function_call" and not self._unsent and len(self._trace.spans) > 1:
            self._ask(message)  # the Responses API lists each call of one reply as an item of its own
        else:
            self._reply(message, raw, end)

    def finish(self, label: dict[str, str]) -> list[Span]:
        transcript, root = self._transcript, self._root
        attributes = {
            names.SESSION: transcript.get("session_id"),
            names.INPUT: self._request,
            names.OUTPUT: self._answer,
        }
        set_attributes(root, attributes | label)
        for unanswered in self._waiting:
            set_attributes(unanswered, {names.PENDING: True, names.UNANSWERED: True})
        root.end_ns = max(self._trace.now, time_ns(transcript.get("end_time")) if self._timed else 0)
        if transcript.get("error"):
            root.status, root.status_message = "Error", as_text(transcript["error"])
        return self._trace.spans

    def _reply(self, message: Message, raw: dict[str, Any], end: int) -> None:
        usage = usage_from(first(raw, "usage", "usage_metadata"))
        said = [unsent.text for unsent in self._unsent if unsent.role == "user" and unsent.text]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": raw.get("model") or self._transcript.get("model"),
            **usage_attributes(usage),
            "gen_ai.input.messages": as_text(as_semconv(self._unsent)),
            "gen_ai.output.messages": as_text(as_semconv([message])),
            "gen_ai.response.finish_reasons": as_name(first(raw, "finish_reason", "stop_reason")),
            names.COST: raw.get("cost"),
            names.INPUT: said[-1] if said else None,
        }
        self._trace.add("chat", attributes, end)
        self._unsent, self._waiting = [], []
        self._answer = message.text or self._answer
        self._ask(message)

    def _ask(self, message: Message) -> None:
        self._waiting += [self._trace.add_tool(call.name, call.id, call.arguments) for call in message.calls]

    def _settle(self, result: ToolResult, end: int, place: str) -> None:
        """Ids are reused within real transcripts, so a result belongs to a call that is still waiting."""
        key, wanted = ("gen_ai.tool.call.id", result.id) if result.id else ("gen_ai.tool.name", result.name)
        span = next((span for span in self._waiting if wanted in (None, span.attributes.get(key))), None)
        if span is None:
            self.notices.append(Notice("has a tool result that answers no call, and so is no action", place))
            return
        self._waiting.remove(span)
        set_attributes(span, {names.RESULT: result.text})
        span.status = {True: "Error", False: "Ok", None: "Unset"}[result.failed]
        span.end_ns = self._trace.now = max(self._trace.now, end)

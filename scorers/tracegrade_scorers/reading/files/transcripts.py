"""Chat transcripts become the spans that an instrumented agent would have sent."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import Message, ToolResult, messages_from
from tracegrade._shared.semconv_messages import as_semconv
from tracegrade._shared.usage import usage_from
from tracegrade._shared.usage_attributes import usage_attributes
from tracegrade._shared.values import as_count, as_name, as_text, first
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.model.span import Span, attribute_text
from tracegrade_scorers.reading.files.span_dumps import time_ns
from tracegrade_scorers.reading.labels import label_attributes

_ITEM_TYPES = ("function_call", "function_call_output", "reasoning", "human", "ai", "tool", "system")
_KNOWN_ROLES = ("system", "user", "assistant", "tool")


def is_message(document: Any) -> bool:
    return isinstance(document, dict) and ("role" in document or document.get("type") in _ITEM_TYPES)


def transcript_spans(transcript: dict[str, Any], ordinal: int, label: dict[str, str] | None = None) -> list[Span]:
    """Ids come from the content and its place in the file, so that importing a file twice stores it once."""
    content = json.dumps([ordinal, transcript], sort_keys=True)
    writer = _Writer(transcript, hashlib.blake2b(content.encode(), digest_size=16).hexdigest())
    for number, raw in enumerate(transcript["messages"], 1):
        if not is_message(raw) or not (as_name(raw.get("role")) or raw.get("type") in _ITEM_TYPES):
            raise ValueError(f"message {number} of the transcript has no role")
        for message in messages_from([raw]):
            writer.add(message, raw)
    return writer.finish(label or _own_label(transcript))


def _own_label(transcript: dict[str, Any]) -> dict[str, str]:
    success = transcript.get("success")
    if "task_id" not in transcript or not isinstance(success, bool):
        return {}
    return label_attributes(Label(as_text(transcript["task_id"]), as_count(transcript.get("trial")), success, []))


def _present(attributes: Mapping[str, object]) -> dict[str, str]:
    return {key: attribute_text(value) for key, value in attributes.items() if value is not None}


class _Writer:
    def __init__(self, transcript: dict[str, Any], trace_id: str) -> None:
        self._transcript = transcript
        self._trace_id = trace_id
        self._resource = _present({"service.name": transcript.get("service")})
        self._now = time_ns(transcript.get("start_time"))
        self._timed = self._now > 0
        self._spans: list[Span] = []
        self._root = self._span("invoke_agent", {}, self._now)
        self._unsent: list[Message] = []  # each call records only what is new, to keep the size linear
        self._waiting: list[Span] = []
        self._request: str | None = None
        self._answer: str | None = None

    def add(self, message: Message, raw: dict[str, Any]) -> None:
        end = time_ns(raw.get("timestamp")) if self._timed else 0
        for result in message.results:
            self._settle(result, end)
        if message.role not in _KNOWN_ROLES and (message.calls or raw.get("usage")):
            message.role = "assistant"  # transcripts of several agents give each one's name as the role
        greeting = self._request is None and not message.calls and not raw.get("usage")
        if message.role != "assistant" or greeting:
            self._unsent.append(message)
            if message.role == "user" and message.text:
                self._request = self._request or message.text
                self._now = max(self._now, end)
        elif raw.get("type") == "function_call" and not self._unsent and len(self._spans) > 1:
            self._ask(message)  # the Responses API lists each call of one reply as an item of its own
        else:
            self._reply(message, raw, end)

    def finish(self, label: dict[str, str]) -> list[Span]:
        transcript, root = self._transcript, self._root
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": transcript.get("agent"),
            names.SESSION: transcript.get("session_id"),
            names.INPUT: self._request,
            names.OUTPUT: self._answer,
        }
        root.attributes = _present(attributes) | label
        for unanswered in self._waiting:
            unanswered.attributes = {**unanswered.attributes, names.PENDING: "true"}
        root.end_ns = max(self._now, time_ns(transcript.get("end_time")) if self._timed else 0)
        if transcript.get("error"):
            root.status, root.status_message = "Error", as_text(transcript["error"])
        return self._spans

    def _reply(self, message: Message, raw: dict[str, Any], end: int) -> None:
        usage = usage_from(first(raw, "usage", "usage_metadata"))
        said = [unsent.text for unsent in self._unsent if unsent.role == "user" and unsent.text]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": raw.get("model") or self._transcript.get("model"),
            **usage_attributes(usage),
            "gen_ai.input.messages": as_text(as_semconv(self._unsent)),
            "gen_ai.output.messages": as_text(as_semconv([message])),
            names.COST: raw.get("cost"),
            names.INPUT: said[-1] if said else None,
        }
        self._span("chat", attributes, end)
        self._unsent, self._waiting = [], []
        self._answer = message.text or self._answer
        self._ask(message)

    def _ask(self, message: Message) -> None:
        for call in message.calls:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.id": call.id,
                "gen_ai.tool.call.arguments": None if call.arguments is None else as_text(call.arguments),
            }
            self._waiting.append(self._span(f"execute_tool {call.name}", attributes, 0))

    def _settle(self, result: ToolResult, end: int) -> None:
        """Ids are reused within real transcripts, so a result belongs to a call that is still waiting."""
        key, wanted = ("gen_ai.tool.call.id", result.id) if result.id else ("gen_ai.tool.name", result.name)
        span = next((span for span in self._waiting if wanted in (None, span.attributes.get(key))), None)
        if span is None:
            return
        self._waiting.remove(span)
        span.attributes = {**span.attributes, **_present({"gen_ai.tool.call.result": result.text})}
        span.status = {True: "Error", False: "Ok", None: "Unset"}[result.failed]
        span.end_ns = self._now = max(self._now, end)

    def _span(self, name: str, attributes: Mapping[str, object], end: int) -> Span:
        """Without times, each span still takes a nanosecond of its own, which keeps the order."""
        start = self._now + bool(self._spans)
        self._now = max(start, end)
        span_id = f"{len(self._spans) + 1:016x}"
        parent_id = self._spans[0].span_id if self._spans else ""
        span = Span(self._trace_id, span_id, parent_id, name, start, self._now, _present(attributes), self._resource)
        self._spans.append(span)
        return span

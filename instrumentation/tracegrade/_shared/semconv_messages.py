"""Writes messages in the form of the GenAI conventions, as `gen_ai.input.messages` holds them."""

from collections.abc import Mapping
from typing import Any

from tracegrade._shared.messages import MAX_WRAPPING, Message, OtherPart, RequestedCall, ToolResult, messages_from

SemconvMessage = dict[str, Any]


def convert(messages: object, role: str = "user") -> list[SemconvMessage]:
    """What a program gives to a model or gets from it. `role` is for what names none, such as a bare string."""
    if messages is None:
        return []
    items = messages if isinstance(messages, list | tuple) else [messages]
    return as_semconv(messages_from([_spelled_out(item) for item in items], role))


def as_semconv(messages: list[Message]) -> list[SemconvMessage]:
    return [{"role": message.role, "parts": list(map(_part, message.parts))} for message in messages]


def parts_of(messages: list[SemconvMessage], kind: str) -> list[dict[str, Any]]:
    return [part for message in messages for part in message["parts"] if part["type"] == kind]


def text_of(messages: list[SemconvMessage]) -> str:
    return "".join(part["content"] for part in parts_of(messages, "text"))


def last_text(value: object, role: str) -> str | None:
    """What `role` said last, if the value is a message, a list of them, or a state that holds `messages`."""
    if isinstance(value, Mapping):
        value = value.get("messages", value)
        if isinstance(value, str):  # LangGraph takes a bare text for the user's message
            return value if role == "user" else None
    try:
        for item in reversed(value[-200:] if isinstance(value, list) else [value]):
            if isinstance(item, tuple | Mapping) or hasattr(item, "content"):
                # At this depth the item itself is read, but nothing that it wraps.
                found = messages_from(_spelled_out(item), "", MAX_WRAPPING)
                if found and found[0].role == role and (text := text_of(as_semconv(found))):
                    return text
    except Exception:  # Any value at all can arrive here.
        pass
    return None


def _spelled_out(item: object) -> object:
    """A program may write a message as a bare text, or as a pair of a role and a text."""
    if isinstance(item, str):
        return {"content": item}
    if isinstance(item, tuple) and len(item) == 2:
        return {"role": item[0], "content": item[1]}
    return item


def _part(part: str | RequestedCall | ToolResult | OtherPart) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "content": part}
    if isinstance(part, RequestedCall):
        arguments = {} if part.arguments is None else part.arguments
        if part.hosted:
            return {"type": "server_tool_call", "id": part.id, "name": part.name, "server_tool_call": arguments}
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": arguments}
    if isinstance(part, ToolResult):
        response = part.value if isinstance(part.value, str | dict) else part.text
        if part.hosted:
            kind = "server_tool_call_response"
            return {"type": kind, "id": part.id, kind: response, "is_error": part.failed}
        return {
            "type": "tool_call_response",
            "id": part.id,
            "name": part.name,
            "response": response,
            "is_error": part.failed,
        }
    return {"type": part.kind} if part.text is None else {"type": part.kind, "content": part.text}

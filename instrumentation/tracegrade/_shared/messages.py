"""Messages of OpenAI (chat and responses), Anthropic, Gemini and LangChain, in the GenAI conventions' form."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracegrade._shared.json_values import parsed

Message = dict[str, Any]

_ROLES = {
    "model": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "human": "user",
    "developer": "system",
}
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_CALL_TYPES = ("tool_use", "tool_call", "function_call", "custom_tool_call")
_RESULT_TYPES = ("tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output")


def convert(messages: object, role: str = "user") -> list[Message]:
    """`role` is for what names none, such as a bare string."""
    if messages is None:
        return []
    converted: list[Message] = []
    for item in messages if isinstance(messages, list | tuple) else [messages]:
        message = _message(item, role)
        # The Responses API lists one reply as several items.
        if converted and message["role"] == converted[-1]["role"] == "assistant" and not _fields(item).get("role"):
            converted[-1]["parts"] += message["parts"]
        else:
            converted.append(message)
    return converted


def parts_of(messages: list[Message], kind: str) -> list[Message]:
    return [part for message in messages for part in message["parts"] if part["type"] == kind]


def text_of(messages: list[Message]) -> str:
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
                message = _message(item, "")
                if message["role"] == role and (text := text_of([message])):
                    return text
    except Exception:  # Any value at all can arrive here.
        pass
    return None


def call_part(call: object) -> Message:
    fields = _fields(call)
    named = _fields(fields.get("function") or fields.get("custom")) or fields
    arguments = _first(named, "arguments", "input", "args")
    return {
        "type": "tool_call",
        "id": _first(fields, "call_id", "id"),
        "name": named.get("name"),
        "arguments": parsed(arguments or {}),
    }


def _fields(item: object) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    return {**getattr(item, "__dict__", {}), **(getattr(item, "__pydantic_extra__", None) or {})}


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _message(item: object, default_role: str) -> Message:
    if isinstance(item, str):
        item = {"content": item}
    elif isinstance(item, tuple) and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    fields = _fields(item)
    kind = fields.get("type")
    if kind in _CALL_TYPES or kind == "reasoning":
        return {"role": "assistant", "parts": list(_parts([fields]))}
    role = fields.get("role") or (kind if kind in ("ai", "AIMessageChunk", "human", "system", "tool") else default_role)
    if kind in _RESULT_TYPES or (role in ("tool", "function") and "parts" not in fields):
        return {"role": "tool", "parts": [_result_part(fields)]}
    parts = list(_parts(_first(fields, "content", "parts", "refusal")))
    asked = {part["id"] for part in parts if part["type"] == "tool_call"}
    calls = fields.get("tool_calls") or ([fields["function_call"]] if fields.get("function_call") else [])
    parts += [part for part in map(call_part, calls) if part["id"] not in asked]
    if parts and all(part["type"] == "tool_call_response" for part in parts):
        role = "tool"
    return {"role": _ROLES.get(role, role), "parts": parts}


def _parts(content: object) -> Iterator[Message]:
    for block in content if isinstance(content, list | tuple) else [content] if content else []:
        fields = {"text": block} if isinstance(block, str) else _fields(block)
        kind = fields.get("type")
        if kind in _CALL_TYPES:
            yield call_part(fields)
        elif kind in _RESULT_TYPES:
            yield _result_part(fields)
        elif call := _first(fields, "functionCall", "function_call"):
            yield call_part(call)
        elif result := _first(fields, "functionResponse", "function_response"):
            yield _result_part(_fields(result))
        elif kind in ("thinking", "reasoning") or fields.get("thought"):
            thought = _first(fields, "thinking", "text") or _flattened(fields.get("summary") or "")
            yield {"type": "reasoning", "content": thought}
        elif kind in _TEXT_TYPES or (kind is None and fields.get("text") is not None):
            if text := _first(fields, "text", "content", "refusal"):
                yield {"type": "text", "content": str(text)}
        else:
            # Images, audio and files are named, not copied.
            yield {"type": str(kind or "blob")}


def _result_part(fields: Mapping[str, Any]) -> Message:
    return {
        "type": "tool_call_response",
        "id": _first(fields, "tool_call_id", "tool_use_id", "call_id", "id"),
        "name": fields.get("name"),
        "response": _flattened(_first(fields, "content", "output", "response")),
        "is_error": True if fields.get("status") == "error" else fields.get("is_error"),
    }


def _flattened(content: object) -> object:
    if isinstance(content, list) and content and all(isinstance(_fields(each).get("text"), str) for each in content):
        return "\n".join(_fields(each)["text"] for each in content)
    return content

"""Chat messages in one form, from the shapes of the GenAI conventions, the providers and the frameworks."""

from dataclasses import dataclass, field
from typing import Any

from tracegrade_scorers.reading.values import as_list, as_name, as_text, decoded, dig, first, parsed

_MAX_WRAPPING = 8
_ROLES = {
    "human": "user",
    "humanmessage": "user",
    "ai": "assistant",
    "aimessage": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "tool-call": "assistant",
    "developer": "system",
    "systemmessage": "system",
    "toolmessage": "tool",
    "function": "tool",
    "tool-response": "tool",
}
_PLAIN_ROLES = {role: role for role in ("system", "user", "assistant")}
_PLAIN_CALL = {"type", "id", "name", "arguments"}
_LANGCHAIN_TYPES = {"human", "ai", "system", "tool", "AIMessageChunk"}
_CALL_TYPES = {"tool_call", "tool_use", "tool-call", "function_call", "function", "custom_tool_call"}
_RESULT_TYPES = {
    "tool_call_response",
    "tool_result",
    "tool-result",
    "tool-error",
    "function_call_output",
    "custom_tool_call_output",
}
_TEXT_TYPES = {None, "text", "input_text", "output_text"}
# Keys under which a request, a response or a framework's state holds its messages.
_WRAPPERS = ("messages", "choices", "generations", "candidates", "contents", "message", "output", "outputs", "inputs")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


@dataclass(slots=True)
class RequestedCall:
    name: str
    arguments: Any = None
    id: str | None = None
    digest: str | None = None


@dataclass(slots=True)
class ToolResult:
    text: str | None
    id: str | None = None
    name: str | None = None
    failed: bool | None = None  # None where nothing says either way
    digest: str | None = None


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[RequestedCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)


def messages_from(value: Any, role: str = "user", depth: int = 0) -> list[Message]:
    """The messages in a value or its JSON text. `role` is for those that name none. Plain text yields nothing."""
    value = parsed(value)
    if depth > _MAX_WRAPPING:
        return []
    if isinstance(value, list):
        return [message for item in value for message in messages_from(item, role, depth + 1)]
    if not isinstance(value, dict):
        return []
    if "role" in value:
        return [message_from(value, role)]
    kind = as_name(value.get("type"))
    if kind == "constructor" and isinstance(value.get("kwargs"), dict):
        named = {"role": dig(value, "id", -1), **value["kwargs"]}
        return [message_from(named, role)] if "content" in named else messages_from(value["kwargs"], role, depth + 1)
    if kind in _LANGCHAIN_TYPES and ("content" in value or isinstance(value.get("data"), dict)):
        return [message_from({**(value if "content" in value else value["data"]), "role": kind}, role)]
    if kind in _CALL_TYPES or kind in _RESULT_TYPES:
        return [message_from({"parts": [value]}, "assistant" if kind in _CALL_TYPES else "tool")]
    for key in _WRAPPERS:
        if isinstance(value.get(key), list | dict):
            return messages_from(value[key], role, depth + 1)
    return _from_bare_fields(value, role, depth)


def semconv_messages(text: str | None, role: str) -> list[Message]:
    """As `messages_from`, but twice as quick for the conventions' text and tool calls, which most replies are."""
    values = decoded(text)
    messages = []
    try:
        for value in values:
            message = Message(_PLAIN_ROLES[value["role"]])
            for part in value["parts"]:
                if part["type"] == "tool_call" and part.keys() == _PLAIN_CALL:
                    name, arguments, call_id = part["name"], part["arguments"], part["id"]
                    if type(name) is type(call_id) is str and name and call_id and type(arguments) is dict:
                        message.calls.append(RequestedCall(name, arguments, call_id))
                        continue
                _add_part(message, part)
            if "tool_calls" in value or type(value["parts"]) is not list:
                return messages_from(values, role)
            messages.append(message)
    except (KeyError, TypeError):
        return messages_from(values, role)
    return messages


def _from_bare_fields(value: dict[str, Any], role: str, depth: int) -> list[Message]:
    content = value.get("content")
    if isinstance(content, dict) and "parts" in content:
        return [message_from(content, role)]
    if content is not None or "parts" in value or value.get("tool_calls"):
        return [message_from(value, role)]
    if "model" in value and "input" in value:  # a request to the Responses API
        request = value["input"]
        return [Message("user", request)] if isinstance(request, str) else messages_from(request, role, depth + 1)
    return []


def message_from(value: dict[str, Any], role: str) -> Message:
    named = (as_name(value.get("role")) or role).lower().removeprefix("messagerole.")
    message = Message(_ROLES.get(named, named))
    content = value["parts"] if "parts" in value else first(value, "content", "blocks", "contents")
    for part in content if isinstance(content, list) else (content,):
        _add_part(message, part)
    calls = value.get("tool_calls") or dig(value, "additional_kwargs", "tool_calls") or value.get("function_call")
    if calls:
        _add_calls(message, [calls] if isinstance(calls, dict) else as_list(calls))
    if message.role == "tool" and not message.results and not message.calls:
        text = None if content is None and "content" not in value else result_text(content or "")
        message.results.append(ToolResult(text, _id(value), as_name(value.get("name")), _flag(value)))
        message.text = ""
    return message


def _add_calls(message: Message, calls: list[Any]) -> None:
    """Some libraries list a call both among the content's parts and by itself."""
    listed = [(call.id, call.name) for call in message.calls]
    for value in calls:
        call = tool_call_from(value) if isinstance(value, dict) else None
        if call and (call.id, call.name) not in listed:
            message.calls.append(call)


def _add_part(message: Message, part: Any) -> None:
    if not isinstance(part, dict):
        text = part
    elif (kind := as_name(part.get("type"))) == "text":
        text = part.get("content") or part.get("text")
    elif kind in _CALL_TYPES:
        message.calls += filter(None, [tool_call_from(part)])
        return
    elif kind in _RESULT_TYPES:
        message.results.append(_tool_result(part))
        return
    else:
        if isinstance(call := first(part, "toolUse", "function_call", "functionCall"), dict):
            message.calls += filter(None, [tool_call_from(call)])
        elif isinstance(result := first(part, "toolResult", "function_response", "functionResponse"), dict):
            message.results.append(_tool_result(result))
        text = part.get("text") if kind in _TEXT_TYPES and not part.get("thought") else None
    if text and isinstance(text, str):
        message.text = f"{message.text}\n{text}" if message.text else text


def tool_call_from(value: dict[str, Any]) -> RequestedCall | None:
    inner = value["function"] if isinstance(value.get("function"), dict) else value
    name = as_name(first(inner, "name", "toolName", "tool.name", "tool_name"))
    if name is None:
        return None
    arguments = first(inner, "arguments", "args", "input", "tool.args", "tool_kwargs")
    if arguments is None and inner.get("arguments") == "":
        arguments = {}
    return RequestedCall(name, parsed(arguments), _id(value), as_name(value.get("arguments_digest")))


def _tool_result(part: dict[str, Any]) -> ToolResult:
    keys = [key for key in ("response", "result", "output", "content", "error") if part.get(key) is not None]
    value = part[keys[0]] if keys else None
    failed = True if part.get("type") == "tool-error" else _flag(part)
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the Vercel AI SDK's typed output
        failed, value = str(value["type"]).startswith("error") or failed, value["value"]
    name = as_name(first(part, "name", "toolName"))
    return ToolResult(
        result_text(value) if keys else None, _id(part), name, failed, as_name(part.get("response_digest"))
    )


def _id(value: dict[str, Any]) -> str | None:
    return as_name(first(value, *_ID_KEYS))


def _flag(value: dict[str, Any]) -> bool | None:
    flag = first(value, "is_error", "isError", "error")
    if isinstance(flag, bool):
        return flag
    return {"error": True, "success": False}.get(as_name(value.get("status")) or "")


def result_text(value: Any) -> str:
    """A tool's result without the text blocks or the extra JSON quoting that libraries put round it."""
    if isinstance(value, str):
        if value.startswith('"'):
            value = as_text(decoded(value))
        if not value.startswith("[{") or '"text"' not in value:
            return str(value)
    blocks = parsed(value)
    if isinstance(blocks, list) and blocks and all(map(_is_text_block, blocks)):
        return "\n".join(block["text"] for block in blocks)
    return as_text(value)


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and (len(block) == 1 or first(block, "type", "block_type") in ("text", "input_text", "output_text"))
    )


def as_semconv(messages: list[Message]) -> str:
    """The JSON text of `gen_ai.input.messages` and `gen_ai.output.messages`."""
    return as_text([{"role": message.role, "parts": _parts(message)} for message in messages])


def _parts(message: Message) -> list[dict[str, Any]]:
    return [
        *({"type": "tool_call_response", "id": result.id, "response": result.text} for result in message.results),
        *([{"type": "text", "content": message.text}] if message.text else []),
        *(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        ),
    ]

"""Chat messages in one form, from the shapes of the GenAI conventions, the providers and the frameworks.

The instrumentation reads live objects with it, and the readers read the JSON that libraries have recorded.
"""

from dataclasses import dataclass, field
from typing import Any

from tracegrade._shared.hosted_tools import (
    BUILT_IN_CALLS,
    BUILT_IN_RESULTS,
    HOSTED_ITEMS,
    HostedToolPart,
    built_in_call,
    hosted_report,
)
from tracegrade._shared.values import as_dict, as_name, as_text, decoded, dig, fields_of, first, parsed

MAX_WRAPPING = 8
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
_LANGCHAIN_TYPES = {"human", "ai", "system", "tool", "function", "AIMessageChunk"}
_CALL_TYPES = {"tool_call", "tool_use", "tool-call", "function_call", "function", "custom_tool_call", *BUILT_IN_CALLS}
_REPLY_ITEMS = {*_CALL_TYPES, *HOSTED_ITEMS, "reasoning"}
_RESULT_TYPES = {
    "tool_call_response",
    "tool_result",
    "tool-result",
    "tool-error",
    "function_call_output",
    "custom_tool_call_output",
    *BUILT_IN_RESULTS,
}
_TEXT_TYPES = {None, "input_text", "output_text", "refusal"}
_REASONING_TYPES = {"thinking", "reasoning"}
# Keys under which a request, a response or a framework's state holds its messages.
_WRAPPERS = ("messages", "choices", "generations", "candidates", "contents", "message", "output", "outputs", "inputs")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


@dataclass(slots=True)
class RequestedCall:
    name: str
    arguments: Any = None
    id: str | None = None
    digest: str | None = None
    hosted: bool = False  # the provider runs it


@dataclass(slots=True)
class ToolResult:
    text: str | None
    id: str | None = None
    name: str | None = None
    failed: bool | None = None  # None where nothing says either way
    digest: str | None = None
    value: Any = field(default=None, compare=False)  # before it became text
    sign_checks: str | None = None  # where the text is hidden, masked or cut. See `failure_signs`.
    hosted: bool = False


@dataclass(slots=True)
class OtherPart:
    """Reasoning, with its text, or an image, audio or a file, which is only named."""

    kind: str
    text: str | None = None


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[RequestedCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    # All of the above in its order, with what the readers have no use for. Only parsed messages have it.
    parts: list[str | RequestedCall | ToolResult | OtherPart] = field(default_factory=list, compare=False)
    # The calls that the provider made itself, and their results. They ask nothing of the agent.
    hosted: tuple[RequestedCall | ToolResult, ...] = ()


def messages_from(value: Any, role: str = "user", depth: int = 0) -> list[Message]:
    """The messages in a value or its JSON text. `role` is for those that name none. Plain text yields nothing."""
    if depth > MAX_WRAPPING:
        return []
    if type(value) is not dict:
        value = parsed(value)
        if isinstance(value, list | tuple):
            return _from_items(value, role, depth + 1)
        if value is None or isinstance(value, str):
            return []
        value = fields_of(value)
    if "role" in value:
        return [message_from(value, role)]
    kind = as_name(value.get("type"))
    if kind == "constructor" and isinstance(value.get("kwargs"), dict):
        named = {"role": dig(value, "id", -1), **value["kwargs"]}
        return [message_from(named, role)] if "content" in named else messages_from(value["kwargs"], role, depth + 1)
    if kind in _LANGCHAIN_TYPES and ("content" in value or isinstance(value.get("data"), dict)):
        return [message_from({**(value if "content" in value else value["data"]), "role": kind}, role)]
    if kind in HOSTED_ITEMS:
        return [message_from({"parts": [value]}, "assistant")]
    if kind in BUILT_IN_RESULTS and role == "assistant":  # it stands in the reply, so the provider ran the call
        return [message_from({"parts": [{**value, "providerExecuted": True}]}, role)]
    if kind in _CALL_TYPES or kind in _RESULT_TYPES:
        return [message_from({"parts": [value]}, "assistant" if kind in _CALL_TYPES else "tool")]
    for key in _WRAPPERS:
        if isinstance(value.get(key), list | dict):
            return messages_from(value[key], role, depth + 1)
    return _from_bare_fields(value, role, depth)


def _from_items(items: list[Any] | tuple[Any, ...], role: str, depth: int) -> list[Message]:
    """The Responses API lists one reply as several items: its reasoning, its text and each of its calls."""
    messages: list[Message] = []
    reply_goes_on = False
    for item in items:
        if type(item) is not dict and not isinstance(item, str | list | tuple):
            item = fields_of(item)
        kind = as_name(item.get("type")) if type(item) is dict and "role" not in item else None
        found = (
            [message_from({"parts": [item]}, "assistant")] if kind == "reasoning" else messages_from(item, role, depth)
        )
        if (
            (kind in _REPLY_ITEMS or kind in BUILT_IN_RESULTS or reply_goes_on)
            and found
            and messages
            and messages[-1].role == found[0].role == "assistant"
        ):
            _extend(messages[-1], found.pop(0))
        messages += found
        reply_goes_on = kind == "reasoning" or kind in HOSTED_ITEMS or kind in BUILT_IN_RESULTS
    return messages


def _extend(message: Message, rest: Message) -> None:
    message.text = "\n".join(filter(None, (message.text, rest.text)))
    message.calls += rest.calls
    message.results += rest.results
    message.parts += rest.parts
    for hosted in rest.hosted:
        # Only its result shows that a shell call was the provider's to run.
        for call in [call for call in message.calls if call.id == hosted.id]:
            call.hosted = True
            message.calls.remove(call)
            message.hosted += (call,)
        message.hosted += (hosted,)


def semconv_messages(text: str | None, role: str) -> list[Message]:
    """As `messages_from`, but twice as quick for the conventions' text and tool calls, which most messages are."""
    values = decoded(text)
    try:
        return [_semconv_message(value, role) for value in values]
    except (KeyError, TypeError):
        return messages_from(values, role)


def _semconv_message(value: dict[str, Any], role: str) -> Message:
    named, parts = _PLAIN_ROLES.get(value["role"]), value["parts"]
    if named is None or type(parts) is not list or len(value) > 2 + ("finish_reason" in value):
        return message_from(value, role)
    message = Message(named, "", [], [], [])
    for part in parts:
        if part["type"] == "tool_call" and part.keys() == _PLAIN_CALL:
            name, arguments, call_id = part["name"], part["arguments"], part["id"]
            if type(name) is type(call_id) is str and name and call_id and type(arguments) is dict:
                message.calls.append(call := RequestedCall(name, arguments, call_id))
                message.parts.append(call)
                continue
        _add_part(message, part)
    return message_from(value, role) if message.results else message


def _from_bare_fields(value: dict[str, Any], role: str, depth: int) -> list[Message]:
    content = value.get("content")
    if isinstance(content, dict) and "parts" in content:
        message = message_from(content, role)
        _add_hosted(message, hosted_report(None, value), {})  # Gemini names its searches beside the content
        return [message]
    if content is not None or "parts" in value or value.get("tool_calls") or value.get("refusal"):
        return [message_from(value, role)]
    if "model" in value and "input" in value:  # a request to the Responses API
        request = value["input"]
        return [Message("user", request)] if isinstance(request, str) else messages_from(request, role, depth + 1)
    return []


def message_from(value: dict[str, Any], role: str) -> Message:
    named = (as_name(value.get("role")) or role).strip().lower().removeprefix("messagerole.")
    message = Message(_ROLES.get(named, named), "", [], [], [])
    content = value["parts"] if "parts" in value else first(value, "content", "blocks", "contents")
    if isinstance(content, list | tuple):
        for part in content:
            _add_part(message, part)
    elif content is not None:
        _add_part(message, content)
    if "refusal" in value and not message.text:
        _add_part(message, as_name(value["refusal"]))
    calls = value.get("tool_calls") or value.get("function_call")
    if not calls and (extra := value.get("additional_kwargs")):
        calls = dig(extra, "tool_calls")
        if not message.text:
            _add_part(message, as_name(dig(extra, "refusal")))
    if calls:
        _add_calls(message, calls)
    if message.results:
        if len(message.results) == len(message.parts):
            message.role = "tool"  # Anthropic, Gemini and Bedrock send results in the user's name
    elif message.role == "tool" and not message.calls:
        if content is None or (isinstance(content, list) and not content):
            content = None if content is None and "content" not in value else ""
        text = None if content is None else result_text(content)
        result = ToolResult(text, _id(value), as_name(value.get("name")), _flag(value), None, content)
        message.text, message.results, message.parts = "", [result], [result]
    return message


def _add_calls(message: Message, calls: Any) -> None:
    """Some libraries list a call both among the content's parts and by itself."""
    listed = [(call.id, call.name) for call in message.calls]
    calls = parsed(calls)
    for value in calls if isinstance(calls, list | tuple) else (calls,):
        call = tool_call_from(fields_of(value))
        if call and (call.id, call.name) not in listed:
            _add_call(message, call)


def _add_call(message: Message, call: RequestedCall | None) -> None:
    if call:
        message.calls.append(call)
        message.parts.append(call)


def _add_result(message: Message, part: dict[str, Any]) -> None:
    message.results.append(result := tool_result_from(part))
    message.parts.append(result)


def _add_hosted(message: Message, report: HostedToolPart | None, part: dict[str, Any]) -> None:
    added: list[RequestedCall | ToolResult] = []
    if report and report.name:
        digest = as_name(part.get("arguments_digest"))
        added.append(RequestedCall(report.name, report.arguments, report.id, digest, hosted=True))
    if report and report.failed is not None:
        text = None if report.result is None else result_text(report.result)
        digest = as_name(part.get("response_digest"))
        added.append(ToolResult(text, report.id, None, report.failed, digest, report.result, hosted=True))
    message.parts += added
    message.hosted += tuple(added)


def _as_hosted(kind: str | None, part: dict[str, Any]) -> HostedToolPart | None:
    """Pydantic AI and the Vercel AI SDK write a hosted call like any other, with a flag."""
    if kind in _CALL_TYPES:
        call = tool_call_from(part)
        return HostedToolPart(call.id, call.name, call.arguments) if call else None
    result = tool_result_from(part)
    return HostedToolPart(result.id, result=result.value, failed=bool(result.failed))


def _add_part(message: Message, part: Any) -> None:
    if isinstance(part, str):
        text: Any = part
    else:
        if type(part) is not dict and not (part := fields_of(part)):
            return
        kind = as_name(part.get("type"))
        if kind == "text":
            text = part.get("content") or part.get("text")
        elif (kind in _CALL_TYPES or kind in _RESULT_TYPES) and (part.get("builtin") or part.get("providerExecuted")):
            return _add_hosted(message, _as_hosted(kind, part), part)
        elif kind in _CALL_TYPES:
            return _add_call(message, tool_call_from(part))
        elif kind in _RESULT_TYPES:
            return _add_result(message, part)
        elif kind in _REASONING_TYPES or part.get("thought") or "reasoningContent" in part:
            return message.parts.append(OtherPart("reasoning", _reasoning(part)))
        else:
            text = first(part, "text", "refusal") if kind in _TEXT_TYPES else None
            if call := first(part, "toolUse", "function_call", "functionCall"):
                _add_call(message, tool_call_from(fields_of(call)))
            elif result := first(part, "toolResult", "function_response", "functionResponse"):
                _add_result(message, fields_of(result))
            elif text is None and (report := hosted_report(kind, part)):
                _add_hosted(message, report, part)
            elif kind not in _TEXT_TYPES or (kind is None and part.get("text") is None):
                message.parts.append(OtherPart(kind or "blob"))
    if text and isinstance(text, str):
        message.text = f"{message.text}\n{text}" if message.text else text
        message.parts.append(text)


def _reasoning(part: dict[str, Any]) -> str:
    thought = first(part, "thinking", "text", "reasoning") or dig(part, "reasoningContent", "reasoningText", "text")
    thought = thought or part.get("summary") or part.get("content") or ""
    if isinstance(thought, list):
        return "\n".join(as_name(fields_of(block).get("text")) or "" for block in thought)
    return as_name(thought) or ""


def tool_call_from(value: dict[str, Any]) -> RequestedCall | None:
    if as_name(value.get("type")) in BUILT_IN_CALLS:
        report = built_in_call(value)
        return RequestedCall(str(report.name), report.arguments, report.id)
    inner = value.get("function") or value.get("custom")
    inner = (inner and fields_of(inner)) or value
    name = as_name(first(inner, "name", "toolName", "tool.name", "tool_name"))
    if name is None:
        return None
    arguments = first(inner, "arguments", "args", "input", "tool.args", "tool_kwargs")
    if arguments is None and inner.get("arguments") == "":
        arguments = {}
    return RequestedCall(name, parsed(arguments), _id(value), as_name(value.get("arguments_digest")))


def tool_result_from(part: dict[str, Any]) -> ToolResult:
    keys = [key for key in ("response", "result", "output", "content", "error") if part.get(key) is not None]
    value = part[keys[0]] if keys else None
    failed = True if part.get("type") == "tool-error" else _flag(part)
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the Vercel AI SDK's typed output
        failed, value = str(value["type"]).startswith("error") or failed, value["value"]
    name = as_name(first(part, "name", "toolName"))
    digest, sign_checks = as_name(part.get("response_digest")), as_name(part.get("sign_checks"))
    return ToolResult(result_text(value) if keys else None, _id(part), name, failed, digest, value, sign_checks)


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
    if isinstance(blocks, list) and blocks and all(map(_is_text_block, map(fields_of, blocks))):
        return "\n".join(fields_of(block)["text"] for block in blocks)
    return as_text(value)


def _is_text_block(block: dict[str, Any]) -> bool:
    return isinstance(block.get("text"), str) and (
        len(block) == 1 or first(block, "type", "block_type") in ("text", "input_text", "output_text")
    )


def call_result(text: str | None) -> ToolResult:
    """A tool's result, out of LangChain's message, LlamaIndex's output or MCP's result."""
    if text is None:
        return ToolResult(None)
    if text.startswith("{") and ("tool_call_id" in text or "is_error" in text or "isError" in text):
        value = as_dict(text)
        results = [result for message in messages_from(value, "tool") for result in message.results]
        if len(results) == 1 and results[0].id and "tool_call_id" in text:
            return results[0]
        flag = first(value, "is_error", "isError")
        if isinstance(flag, bool):
            return ToolResult(result_text(first(value, "blocks", "content") or text), failed=flag)
    return ToolResult(result_text(text))

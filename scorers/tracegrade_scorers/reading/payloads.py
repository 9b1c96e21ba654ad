"""What the providers' and frameworks' own objects say, where a library has recorded them whole."""

from dataclasses import dataclass, field
from typing import Any

from tracegrade_scorers.model.run import Usage
from tracegrade_scorers.reading.messages import ToolResult, messages_from, result_text
from tracegrade_scorers.reading.values import (
    as_amount,
    as_count,
    as_dict,
    as_name,
    as_text,
    decoded,
    dig,
    first,
    parsed,
)

_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_REQUEST_KEYS = ("input", "task", "question", "query", "prompt", "message", "user_msg", "user_input", "text")
_ANSWER_KEYS = ("output", "answer", "final_output", "result", "response", "text")


@dataclass(slots=True)
class Response:
    id: str | None = None
    model: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None


def usage_from(value: Any) -> Usage:
    """Any provider's usage object, with the cache counted into the input and reasoning into the output."""
    usage = as_dict(value)
    if not usage:
        return Usage()
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return _gemini_usage(usage)
    details = as_dict(first(usage, *_DETAILS))
    tokens = as_count(first(usage, "input_tokens", "prompt_tokens", "inputTokens", "promptTokens"))
    output = as_count(first(usage, "output_tokens", "completion_tokens", "outputTokens", "completionTokens"))
    read = as_count(first(usage, "cache_read_input_tokens", "cacheReadInputTokens"))
    written = as_count(first(usage, "cache_creation_input_tokens", "cacheWriteInputTokens"))
    total = as_count(first(usage, "total_tokens", "totalTokens"))
    # Anthropic and Bedrock leave the cache out of the input. Libraries that add it back give a total that agrees.
    if tokens is not None and not details and "prompt_tokens" not in usage and total != tokens + (output or 0):
        tokens += (read or 0) + (written or 0)
    if read is None:
        read = as_count(first({**usage, **details}, "cached_tokens", "cache_read", "prompt_cache_hit_tokens"))
    if written is None:
        written = as_count(first(details, "cache_creation", "cache_write_tokens"))
    return Usage(tokens, output, read, written)


def _gemini_usage(usage: dict[str, Any]) -> Usage:
    def count(*keys: str) -> int | None:
        return as_count(first(usage, *keys))

    tokens = count("promptTokenCount", "prompt_token_count")
    if tokens is None:
        return Usage()
    return Usage(
        tokens + (count("toolUsePromptTokenCount", "tool_use_prompt_token_count") or 0),
        (count("candidatesTokenCount", "candidates_token_count") or 0)
        + (count("thoughtsTokenCount", "thoughts_token_count") or 0),
        count("cachedContentTokenCount", "cached_content_token_count"),
    )


def response_from(value: Any) -> Response:
    """A provider's response, or LangChain's result round one."""
    response = as_dict(value)
    if "generations" in response:
        generation = dig(response, "generations", 0)
        message = as_dict(dig(generation[0] if isinstance(generation, list) and generation else generation, "message"))
        message = as_dict(first(message, "kwargs", "data")) or message
        response = {**as_dict(response.get("llm_output")), **as_dict(message.get("response_metadata"))}
        response["usage"] = message.get("usage_metadata") or first(response, "token_usage", "usage")
        if "id" not in response and not str(message.get("id")).startswith(("run-", "lc_")):
            response["id"] = message.get("id")
    usage = first(response, "usage", "usage_metadata", "usageMetadata", "token_usage")
    return Response(
        as_name(first(response, "id", "response_id", "responseId")),
        as_name(first(response, "model", "model_name", "model_version", "modelVersion")),
        usage_from(usage),
        as_amount(dig(usage, "cost")),
    )


def call_arguments(value: Any) -> Any:
    """A tool's arguments, out of the wrappers in which decorators and callbacks record them."""
    value = parsed(value)
    if not isinstance(value, dict):
        return value
    if "input_str" in value and "tags" in value:
        return value["inputs"] if isinstance(value.get("inputs"), dict) else parsed(value["input_str"])
    if isinstance(value.get("kwargs"), dict) and value.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        positional = value.get("args")
        if not positional or not isinstance(positional, list):
            return value["kwargs"]
        if value["kwargs"]:
            return [*positional, value["kwargs"]]
        return positional[0] if len(positional) == 1 else positional
    if value.get("type") == "tool_call" and "args" in value:
        return value["args"]
    return value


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


def request_text(value: Any) -> str | None:
    """What the user asked, from an agent's recorded input. None where only a model call can tell."""
    value = call_arguments(value)
    said = [message.text for message in messages_from(value) if message.role == "user" and message.text]
    if said:
        return said[-1]
    if isinstance(value, dict):
        value = next(iter(value.values())) if len(value) == 1 else first(value, *_REQUEST_KEYS)
        return as_name(value)
    return as_name(decoded(value) if isinstance(value, str) and value.startswith('"') else value)


def answer_text(value: Any) -> str | None:
    """What the agent answered, from its recorded output. None where only a model call can tell."""
    value = parsed(value)
    messages = messages_from(value, "assistant")
    if messages:
        return next((message.text for message in reversed(messages) if message.role == "assistant"), None) or None
    if isinstance(value, dict):
        return as_name(first(value, *_ANSWER_KEYS))
    return as_name(as_text(decoded(value)) if isinstance(value, str) and value.startswith('"') else value)

"""What the providers' and frameworks' own objects say, where a library has recorded them whole."""

from dataclasses import dataclass, field
from typing import Any

from tracegrade._shared.messages import messages_from
from tracegrade._shared.usage import Usage, billed_cost, usage_from
from tracegrade._shared.values import (
    as_dict,
    as_name,
    as_text,
    decoded,
    dig,
    first,
    parsed,
)

_REQUEST_KEYS = ("input", "task", "question", "query", "prompt", "message", "user_msg", "user_input", "text")
_ANSWER_KEYS = ("output", "answer", "final_output", "result", "response", "text")


@dataclass(slots=True)
class RecordedResponse:
    id: str | None = None
    model: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None


def response_from(value: Any) -> RecordedResponse:
    """A provider's response, or LangChain's result that wraps one."""
    response = as_dict(value)
    if "generations" in response:
        generation = dig(response, "generations", 0)
        message = as_dict(dig(generation[0] if isinstance(generation, list) and generation else generation, "message"))
        message = as_dict(first(message, "kwargs", "data")) or message
        response = {**as_dict(response.get("llm_output")), **as_dict(message.get("response_metadata"))}
        response["usage"] = message.get("usage_metadata") or first(response, "token_usage", "usage")
        if "id" not in response and not str(message.get("id")).startswith(("run-", "lc_")):
            response["id"] = message.get("id")
    whole = first(response, "usage", "usage_metadata", "usageMetadata", "token_usage")
    usage = usage_from(whole)
    usage.tier = as_name(response.get("service_tier")) or usage.tier
    return RecordedResponse(
        as_name(first(response, "id", "response_id", "responseId")),
        as_name(first(response, "model", "model_name", "model_version", "modelVersion")),
        usage,
        billed_cost(response.get("token_usage") or whole),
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

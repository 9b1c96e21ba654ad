"""Token counts in one form, from the usage objects of the providers and the frameworks."""

from dataclasses import dataclass
from typing import Any

from tracegrade._shared.values import as_amount, as_count, as_dict, dig, first

_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_OUTPUT_DETAILS = ("completion_tokens_details", "output_tokens_details", "output_token_details")


@dataclass(slots=True)
class Usage:
    """`input` includes cache reads and writes, `output` includes reasoning. `None` is unknown."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None

    def update(self, later: "Usage") -> None:
        """Streams repeat running totals, so a later count replaces an earlier one and is never added to it."""
        for name in self.__slots__:
            if (count := getattr(later, name)) is not None:
                setattr(self, name, count)


def usage_from(value: Any) -> Usage:
    """Any provider's usage object, or its JSON text."""
    usage = as_dict(value)
    if not usage:
        return Usage()
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return _gemini_usage(usage)
    details = as_dict(first(usage, *_INPUT_DETAILS))
    tokens = _count(usage, "input_tokens", "prompt_tokens", "inputTokens", "promptTokens")
    output = _count(usage, "output_tokens", "completion_tokens", "outputTokens", "completionTokens")
    read = _count(usage, "cache_read_input_tokens", "cacheReadInputTokens")
    written = _count(usage, "cache_creation_input_tokens", "cacheWriteInputTokens")
    total = _count(usage, "total_tokens", "totalTokens")
    # Anthropic and Bedrock leave the cache out of the input. Libraries that add it back give a total that agrees.
    if tokens is not None and not details and "prompt_tokens" not in usage and total != tokens + (output or 0):
        tokens += (read or 0) + (written or 0)
    # Gateways write zero under one provider's key and the real count under another's.
    if not read:
        other = _count({**usage, **details}, "cached_tokens", "cache_read", "prompt_cache_hit_tokens")
        read = read if other is None else other
    if not written:
        other = _count(details, "cache_creation", "cache_write_tokens")
        written = written if other is None else other
    reasoning = _count(as_dict(first(usage, *_OUTPUT_DETAILS)), "reasoning_tokens", "reasoning")
    return Usage(tokens, output, read, written, reasoning)


def billed_cost(usage: Any) -> float | None:
    """What the provider says that it billed, in USD, where its usage object says so (OpenRouter's does)."""
    return as_amount(dig(usage, "cost"))


def _gemini_usage(usage: dict[str, Any]) -> Usage:
    """Gemini counts thinking and tool prompts apart, and leaves out a count that is zero."""
    tokens = _count(usage, "promptTokenCount", "prompt_token_count")
    if tokens is None:
        return Usage()
    thoughts = _count(usage, "thoughtsTokenCount", "thoughts_token_count")
    return Usage(
        input=tokens + (_count(usage, "toolUsePromptTokenCount", "tool_use_prompt_token_count") or 0),
        output=(_count(usage, "candidatesTokenCount", "candidates_token_count") or 0) + (thoughts or 0),
        cached=_count(usage, "cachedContentTokenCount", "cached_content_token_count"),
        reasoning=thoughts,
    )


def _count(usage: dict[str, Any], *keys: str) -> int | None:
    for key in keys:
        if (value := usage.get(key)) is not None and value != "":
            return as_count(value)
    return None

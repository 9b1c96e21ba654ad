"""Token counts in one form, from the usage objects of the providers and the frameworks."""

from dataclasses import dataclass, field
from typing import Any

from tracegrade._shared.values import as_amount, as_count, as_dict, as_name, dig, first

COUNTS = ("input", "output", "cached", "cache_write", "reasoning")

_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_OUTPUT_DETAILS = ("completion_tokens_details", "output_tokens_details", "output_token_details")
# Gateways write zero under one provider's key and the real count under another's. LangChain puts the tier first.
_CACHE_READS = (
    *("cache_read_input_tokens", "cacheReadInputTokens", "cached_tokens", "cache_read", "prompt_cache_hit_tokens"),
    *("cache_read_tokens", "priority_cache_read", "flex_cache_read"),
)
_CACHE_WRITES = (
    *("cache_creation_input_tokens", "cacheWriteInputTokens", "cache_creation", "cache_write_tokens"),
    *("cache_creation_tokens", "cache_write_input_tokens", "cached_creation_tokens"),
    *("priority_cache_creation", "flex_cache_creation"),
)
_REASONING = ("reasoning_tokens", "reasoning", "thinking_tokens", "priority_reasoning", "flex_reasoning")
_KINDS = {key: kind for kind, keys in enumerate((_CACHE_READS, _CACHE_WRITES, _REASONING)) for key in keys}
_XAI_TICKS_PER_USD = 10**10


@dataclass(slots=True)
class Usage:
    """`input` includes cache reads and writes, `output` includes reasoning. `None` is unknown."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    # What else decides the price.
    whole: dict[str, Any] | None = field(default=None, compare=False)  # the provider's own object
    tier: str | None = field(default=None, compare=False)
    hosted_calls: dict[str, int] | None = field(default=None, compare=False)  # the billed ones, by tool

    def update(self, later: "Usage") -> None:
        """Streams repeat running totals, so a later count replaces an earlier one and is never added to it."""
        for name in self.__slots__:
            if (value := getattr(later, name)) is not None:
                setattr(self, name, value)


def usage_from(value: Any) -> Usage:
    """Any provider's usage object, or its JSON text."""
    whole = as_dict(value)
    if not whole:
        return Usage()
    usage = own_counts(whole)
    for iteration in extra_iterations(whole):
        extra = own_counts(iteration)
        for name in COUNTS:
            if (count := getattr(extra, name)) and (name != "output" or usage.output is not None):
                setattr(usage, name, (getattr(usage, name) or 0) + count)
    usage.whole = whole
    usage.tier = as_name(first(whole, "service_tier", "serviceTier", "trafficType", "traffic_type"))
    if usage.tier is None and (details := as_dict(whole.get("input_token_details"))):  # LangChain
        usage.tier = next((tier for tier in ("priority", "flex") if tier in details), None)
    return usage


def extra_iterations(whole: dict[str, Any]) -> list[dict[str, Any]]:
    """What Anthropic bills beside the counts at the top: compaction, an advisor, a model that gave up part-way."""
    listed = whole.get("iterations")
    if not isinstance(listed, list):
        return []
    iterations = [each for each in listed if isinstance(each, dict)]
    serving = next((each.get("model") for each in iterations if each.get("type") == "fallback_message"), None)
    return [
        each
        for each in iterations
        if each.get("type") not in ("message", "fallback_message")
        or (serving and each.get("model") not in (None, serving) and each.get("output_tokens"))
    ]


def own_counts(usage: dict[str, Any]) -> Usage:
    """Without those of `extra_iterations`."""
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return _gemini_usage(usage)
    if "total_input_tokens" in usage:
        return _interaction_usage(usage)
    details = as_dict(first(usage, *_INPUT_DETAILS))
    tokens = _count(usage, "input_tokens", "prompt_tokens", "inputTokens", "promptTokens")
    output = _count(usage, "output_tokens", "completion_tokens", "outputTokens", "completionTokens")
    total = _count(usage, "total_tokens", "totalTokens")
    read, written, reasoning = _largest_of_each_kind(usage, details, as_dict(first(usage, *_OUTPUT_DETAILS)))
    if not written and "ephemeral_1h_input_tokens" in details:  # LangChain
        written = sum(_count(details, f"ephemeral_{time}_input_tokens") or 0 for time in ("5m", "1h"))
    if tokens is None:
        return Usage(tokens, output, read, written, reasoning)
    # Anthropic and Bedrock leave the cache out of the input. Libraries that add it back give a total that agrees.
    if not details and "prompt_tokens" not in usage and total != tokens + (output or 0):
        tokens += _count(usage, *_CACHE_READS[:2]) or 0
        tokens += _count(usage, *_CACHE_WRITES[:2]) or 0
    if output is not None and usage.keys() & {"citation_tokens", "num_search_queries"}:  # Perplexity counts them apart
        output += (reasoning or 0) + (_count(usage, "citation_tokens") or 0)
    if output is not None and total and (missing := total - tokens - output) > 0:
        if missing in (read, written, (read or 0) + (written or 0)) and missing != reasoning:
            tokens += missing
        else:  # Gemini's and Grok's thinking, in OpenAI's format
            output, reasoning = output + missing, reasoning or missing
    return Usage(tokens, output, read, written, reasoning)


def billed_cost(usage: Any) -> float | None:
    """What the provider says that it billed, in USD. OpenRouter, Perplexity and xAI do."""
    if not isinstance(usage, dict):
        return None
    if (ticks := usage.get("cost_in_usd_ticks")) and isinstance(ticks, int) and ticks < 2**63:
        return as_amount(ticks / _XAI_TICKS_PER_USD)
    stated = usage.get("cost")
    cost = as_amount(stated.get("total_cost") if isinstance(stated, dict) else stated)
    if cost is not None and usage.get("is_byok"):  # that is only OpenRouter's fee, and the model's host bills the rest
        upstream = as_amount(dig(usage, "cost_details", "upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return cost


def _largest_of_each_kind(*objects: dict[str, Any]) -> list[int | None]:
    counts: list[int | None] = [None, None, None]
    for each in objects:
        for key in _KINDS.keys() & each.keys():
            count = None if isinstance(each[key], dict | None) else as_count(each[key])
            if count is not None and count >= (counts[_KINDS[key]] or 0):
                counts[_KINDS[key]] = count
    return counts


def _interaction_usage(usage: dict[str, Any]) -> Usage:
    """Gemini's Interactions API has the same counts under other names."""
    names = {
        "promptTokenCount": "total_input_tokens",
        "toolUsePromptTokenCount": "total_tool_use_tokens",
        "candidatesTokenCount": "total_output_tokens",
        "thoughtsTokenCount": "total_thought_tokens",
        "cachedContentTokenCount": "total_cached_tokens",
    }
    return _gemini_usage({name: usage.get(key) for name, key in names.items()})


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

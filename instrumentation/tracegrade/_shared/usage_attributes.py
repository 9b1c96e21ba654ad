"""Token counts as span attributes: the names that we write, and every name that libraries give them."""

from collections.abc import Mapping

from tracegrade._shared.usage import Usage
from tracegrade._shared.values import as_count, first

# The first name of each count is the one that we write.
_NAMES = {
    "input": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "llm.usage.prompt_tokens",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "llm.usage.completion_tokens",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cached": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cached_tokens",
        "gen_ai.usage.cached_input_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.prompt_tokens_details.cached_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.details.cached_tokens",
        "gen_ai.usage.details.cached_content_tokens",
        "llm.token_count.prompt_details.cache_read",
        "llm.token_count.prompt_details.cache_input",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "reasoning": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.reasoningTokens",
    ),
    "total": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total", "ai.usage.totalTokens"),
}
_KIND_OF = {name: kind for kind, names in _NAMES.items() for name in names}
_ALL_NAMES = frozenset(_KIND_OF)


def usage_attributes(usage: Usage) -> dict[str, int]:
    return {_NAMES[kind][0]: count for kind in Usage.__slots__ if (count := getattr(usage, kind)) is not None}


def usage_in(attributes: Mapping[str, str]) -> Usage:
    """Where two names of one count disagree, the larger is the one that left nothing out."""
    counts: dict[str, int] = {}
    for name in _ALL_NAMES.intersection(attributes):
        text, kind = attributes[name], _KIND_OF[name]
        count = int(text) if len(text) < 10 and text.isdecimal() else as_count(text)
        if count is not None and count >= counts.get(kind, 0):
            counts[kind] = count
    usage = Usage(
        counts.get("input"),
        counts.get("output"),
        counts.get("cached"),
        counts.get("cache_write"),
        counts.get("reasoning"),
    )
    total, reasoning = counts.get("total"), counts.get("reasoning", 0)
    if total and not reasoning and "gemini" in (first(attributes, "gen_ai.request.model", "llm.model_name") or ""):
        reasoning = max(0, total - (usage.input or total) - (usage.output or 0))  # its thoughts show only in the total
    return normalize_usage(usage, total, reasoning)


def normalize_usage(usage: Usage, total: int | None = None, reasoning: int = 0) -> Usage:
    """Put the cache back into the input and reasoning into the output, where the figures show them left out."""
    cache = (usage.cached or 0) + (usage.cache_write or 0)
    if not (usage.input or usage.output or cache):
        return Usage()  # no real call is empty: libraries write zeros when a stream brought no usage
    missing = total - (usage.input or 0) - (usage.output or 0) if total else 0
    if usage.input is not None and cache and (cache > usage.input or missing in (cache, cache + reasoning)):
        usage.input += cache
        missing -= cache
    if usage.output is not None and reasoning and (reasoning > usage.output or missing == reasoning):
        usage.output += reasoning
    return usage


def best_usage(usages: list[Usage]) -> Usage:
    """One call's usage from several reports of it."""

    def largest(counts: list[int | None]) -> int | None:
        return max((count for count in counts if count is not None), default=None)

    return normalize_usage(
        Usage(
            largest([usage.input for usage in usages]),
            largest([usage.output for usage in usages]),
            largest([usage.cached for usage in usages]),
            largest([usage.cache_write for usage in usages]),
            largest([usage.reasoning for usage in usages]),
        )
    )

"""Token counts as span attributes: the names that we write, and every name that libraries give them."""

from collections.abc import Mapping
from typing import Any

import orjson

from tracegrade._shared.attribute_names import HOSTED_CALLS, SERVICE_TIER, WHOLE_USAGE
from tracegrade._shared.usage import COUNTS, Usage
from tracegrade._shared.values import as_count, as_dict, as_text, dig, first

CUT_OFF = "cut_off"  # stands for a usage object whose text is no longer whole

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
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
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
# Counts that have rates of their own, by their names in genai-prices.
_FINER_NAMES = {
    **{
        f"{side}_{medium}_tokens": (
            f"gen_ai.usage.{medium}.{side}_tokens",
            f"gen_ai.usage.details.{side}_{medium}_tokens",
            f"gen_ai.usage.details.{medium}_{gemini}_tokens",
            f"llm.token_count.{openinference}_details.{medium}",
        )
        for side, gemini, openinference in (("input", "prompt", "prompt"), ("output", "candidates", "completion"))
        for medium in ("audio", "image", "video")
    },
    **{
        f"cache_{medium}_read_tokens": (
            f"gen_ai.usage.{medium}.cache_read.input_tokens",
            f"gen_ai.usage.details.cache_{medium}_read_tokens",
        )
        for medium in ("audio", "image")
    },
    "cache_write_1h_tokens": (
        "gen_ai.usage.details.cache_write_1h_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
    ),
    "web_searches": ("gen_ai.usage.details.web_search_requests", "gen_ai.usage.details.web_searches"),
}
# The tier that served the call, and failing that the one that was asked for.
_TIER_NAMES = (
    *(SERVICE_TIER, "openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    *("gen_ai.request.service_tier", "openai.request.service_tier", "gen_ai.openai.request.service_tier"),
)
_SPEED = "gen_ai.request.speed"
_KIND_OF = {name: kind for kind, names in (_NAMES | _FINER_NAMES).items() for name in names}
_ALL_NAMES = frozenset(_KIND_OF)
_BILLING_NAMES = frozenset((WHOLE_USAGE, HOSTED_CALLS, _SPEED, *_TIER_NAMES))
# All other text is left out of a usage object, so that it can hold no content.
_LABELS = frozenset(("type", "modality", "model", "ttl", "speed", "inference_geo"))
_MAX_DEPTH, _MAX_LABEL = 5, 100
_MEDIA_DETAILS = {
    "{}.input": ("prompt_tokens_details", "input_tokens_details", "promptTokensDetails"),
    "{}.output": ("completion_tokens_details", "output_tokens_details", "candidatesTokensDetails"),
    "{}.cache_read.input": ("cacheTokensDetails",),
}


def attribute_of(count: str) -> str:
    return _NAMES[count][0]


def usage_attributes(usage: Usage) -> dict[str, int | str]:
    counts = {attribute_of(kind): count for kind in COUNTS if (count := getattr(usage, kind)) is not None}
    if usage.cache_write is not None:
        counts[_NAMES["cache_write"][1]] = usage.cache_write  # its earlier name, which backends still look for
    return {**counts, **_media_counts(usage.whole or {}), **billing_attributes(usage)}


def billing_attributes(usage: Usage) -> dict[str, str]:
    """What decides the price, beside the counts."""
    attributes = {}
    if usage.whole:
        attributes[WHOLE_USAGE] = as_text(_figures(usage.whole, _MAX_DEPTH))
    if usage.tier:
        attributes[SERVICE_TIER] = usage.tier[:_MAX_LABEL]
    if usage.hosted_calls is not None:
        attributes[HOSTED_CALLS] = as_text(usage.hosted_calls)
    return attributes


def _figures(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            value = depth and _figures(value, depth - 1)
        elif isinstance(value, list):
            value = depth and [_figures(item, depth - 1) for item in value if isinstance(item, dict)]
        elif isinstance(value, str):
            value = key in _LABELS and value[:_MAX_LABEL]
        if value and isinstance(value, int | float | str | dict | list):
            kept[key] = value
    return kept


def _media_counts(whole: dict[str, Any]) -> dict[str, int]:
    """For other backends. Our own reading goes by the whole object."""
    counts = {}
    for name, keys in _MEDIA_DETAILS.items():
        details = first(whole, *keys)
        if isinstance(details, list):
            details = {f"{dig(each, 'modality')}_tokens".lower(): dig(each, "tokenCount") for each in details}
        for medium in ("text", "audio", "image") if isinstance(details, dict) else ():
            if count := details.get(f"{medium}_tokens"):
                counts[f"gen_ai.usage.{name.format(medium)}_tokens"] = as_count(count) or 0
    return counts


def usage_in(attributes: Mapping[str, str], *, cache_apart: bool = False) -> Usage:
    """Where two names of one count disagree, the larger is the one that left nothing out.

    `cache_apart` is for a library that is known to leave the cache out of both the input and the total.
    """
    counts: dict[str, int] = {}
    for name in _ALL_NAMES.intersection(attributes):
        text, kind = attributes[name], _KIND_OF[name]
        count = int(text) if len(text) < 10 and text.isdecimal() else as_count(text)
        if count is not None and count >= counts.get(kind, 0):
            counts[kind] = count
    take = counts.pop
    usage = Usage(take("input", None), take("output", None), take("cached", None), take("cache_write", None))
    usage.reasoning, total = take("reasoning", None), take("total", None)
    usage.whole = counts or None
    if not _BILLING_NAMES.isdisjoint(attributes):
        _add_billing(usage, attributes)
    if cache_apart and usage.input is not None:
        usage.input, total = usage.input + (usage.cached or 0) + (usage.cache_write or 0), None
    reasoning = usage.reasoning or 0
    if total and not reasoning:
        model = first(attributes, "gen_ai.request.model", "llm.model_name") or ""
        if "gemini" in model or "grok" in model:  # their thoughts show only in the total
            reasoning = max(0, total - (usage.input or total) - (usage.output or 0))
    return normalize_usage(usage, total, reasoning)


def _add_billing(usage: Usage, attributes: Mapping[str, str]) -> None:
    usage.tier = first(attributes, *_TIER_NAMES)
    if text := attributes.get(WHOLE_USAGE):
        try:
            whole = orjson.loads(text)
        except ValueError:
            whole = None
        usage.whole = whole if isinstance(whole, dict) else {CUT_OFF: True}
    if speed := attributes.get(_SPEED):
        usage.whole = {"speed": speed, **(usage.whole or {})}
    if text := attributes.get(HOSTED_CALLS):
        usage.hosted_calls = {tool: count for tool, value in as_dict(text).items() if (count := as_count(value))}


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

    fullest = sorted(usages, key=_detail, reverse=True)
    return normalize_usage(
        Usage(
            largest([usage.input for usage in usages]),
            largest([usage.output for usage in usages]),
            largest([usage.cached for usage in usages]),
            largest([usage.cache_write for usage in usages]),
            largest([usage.reasoning for usage in usages]),
            fullest[0].whole,
            next((usage.tier for usage in fullest if usage.tier), None),
            next((usage.hosted_calls for usage in fullest if usage.hosted_calls is not None), None),
        )
    )


def _detail(usage: Usage) -> tuple[int, int]:
    """A framework's own object keeps the provider's main counts, but few of those that are nested."""
    if not usage.whole:
        return 0, 0
    whole = usage.whole
    is_frameworks = "input_token_details" in whole or whole.keys() <= _FINER_NAMES.keys()
    nested = sum(isinstance(value, dict | list) for value in whole.values())
    return 1 if is_frameworks else 2 if nested else int("speed" in whole) * 2, nested + len(whole)

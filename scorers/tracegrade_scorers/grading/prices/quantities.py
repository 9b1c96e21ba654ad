"""What a provider's usage object holds beyond the main token counts.

The usage extractors of genai-prices say which path counts which unit. Their paths tell the formats apart, so they are
merged into one table, which also fits the objects that other libraries have recorded in their own spelling.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal

from tracegrade._shared.hosted_tools import GEMINI_SEARCH
from tracegrade._shared.values import MAX_COUNT

MAIN_UNITS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
REASONING = "output_reasoning_tokens"
ONE_HOUR = "cache_write_1h_tokens"
TOOL_UNITS = {
    "web_searches": "web_search",
    "storage_searches": "file_search",
    "social_searches": "x_search",
    "code_executions": "code_execution",
}

_MAX_DEPTH = 5
_ITEM_LABELS = ("modality", "ttl", "type")
_FLAVORS = ("default", "chat", "responses", "anthropic", "realtime", "images")
# Formats that the list has no extractor for: Gemini's Interactions API, LangChain, Langfuse, and gateways.
_OTHER_PATHS = {
    path.format(side=side, medium=medium, openai=openai): f"{side}_{unit}_tokens"
    for side, openai in (("input", "prompt"), ("output", "completion"))
    for medium, unit in (("audio", "audio"), ("image", "image"), ("document", "image"), ("video", "video"))
    for path in (
        "{side}_tokens_by_modality.{medium}.tokens",
        "{side}_token_details.{medium}",
        "{side}_{medium}",
        "{openai}_tokens_details.{medium}_tokens",
        "{side}_tokens_details.{medium}_tokens",
    )
} | {
    path.format(medium): unit.format(medium)
    for medium in ("audio", "image", "video")
    for path, unit in (
        ("cached_tokens_by_modality.{}.tokens", "cache_{}_read_tokens"),
        ("tool_use_tokens_by_modality.{}.tokens", "input_{}_tokens"),
    )
}
_TOOL_COUNT = re.compile(
    r"(?:server_tool_use(?:_details)?|server_side_tool_usage_details|grounding_tool_count|tool_usage)"
    r"\.(?!tool_calls_)(\w+?)(?:_requests|_calls|\.count|\.num_requests)"
)
_FREE_TOOLS = ("web_fetch", "tool_search", "mcp")
# A count of something other than tokens, by a name that says that it is billed. Timings and costs are not.
_OTHER_COUNT = re.compile(r"(?i)(?:_requests|_calls|searches|queries|sources_used|(?:audio|video)_?seconds|_images)$")
_NOT_BILLED = ("successful_requests", "failed_requests")  # a framework's count of its model calls

Kind = Literal["tokens", "tools", "others"]


@dataclass(slots=True)
class Quantities:
    tokens: dict[str, float] = field(default_factory=dict)  # by the list's units; they are parts of the main counts
    tools: dict[str, float] = field(default_factory=dict)  # calls of hosted tools
    others: dict[str, float] = field(default_factory=dict)  # by their paths


def quantities_in(whole: dict[str, Any]) -> Quantities | None:
    """None for the usual call, which has only the main counts."""
    found: list[tuple[Kind, str, float]] = []
    _collect(whole, "", found, _MAX_DEPTH)
    if not found:
        return None
    quantities = Quantities()
    for kind, name, count in found:
        counts: dict[str, float] = getattr(quantities, kind)
        known = counts.get(name, 0)
        # Gateways give one count under several providers' keys.
        counts[name] = known + count if kind == "tokens" and name != ONE_HOUR else max(known, count)
    if GEMINI_SEARCH in quantities.tools:
        quantities.tools.pop("web_search", None)
    return quantities


def _collect(fields: dict[str, Any], prefix: str, found: list[tuple[Kind, str, float]], depth: int) -> None:
    for key, value in fields.items():
        if not value:
            continue
        if type(value) is int or type(value) is float:
            for kind, name in _meanings(prefix, key):
                if 0 < value <= MAX_COUNT:
                    found.append((kind, name, value))
        elif type(value) is dict and depth:
            _collect(value, f"{prefix}{key}.", found, depth - 1)
        elif type(value) is list and depth and key != "iterations":
            for item in value:
                if type(item) is dict and (label := next(filter(None, map(item.get, _ITEM_LABELS)), None)):
                    _collect(item, f"{prefix}{key}.{label}.", found, depth - 1)


@lru_cache(maxsize=2048)
def _meanings(prefix: str, key: str) -> tuple[tuple[Kind, str], ...]:
    path = f"{prefix}{key}"[:200]
    if path.endswith("ephemeral_1h_input_tokens"):
        return (("tokens", ONE_HOUR),)
    if (units := _units_by_path().get(_plain(path))) is not None:
        return tuple(_meaning_of(unit) for unit in sorted(units))
    if tool := _TOOL_COUNT.fullmatch(path):
        return () if tool[1] in _FREE_TOOLS else (("tools", tool[1]),)
    return (("others", path.lower()),) if _OTHER_COUNT.search(path) and key not in _NOT_BILLED else ()


def _meaning_of(unit: str) -> tuple[Kind, str]:
    if unit in TOOL_UNITS:
        return "tools", TOOL_UNITS[unit]
    return "tokens" if unit.endswith("_tokens") else "others", unit


def _plain(path: str) -> str:
    """The same for the camel case of the wire and the snake case of an SDK."""
    return path.lower().replace("_", "").replace("mediamodality.", "")


@cache
def _units_by_path() -> dict[str, set[str]]:
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.data_units import unit_data

    paths = [*_OTHER_PATHS.items(), *((unit, unit) for unit in unit_data if unit != "requests")]
    for provider in get_snapshot().providers:
        for extractor in provider.extractors or ():
            for mapping in extractor.mappings if extractor.api_flavor in _FLAVORS else ():
                steps = [mapping.path] if isinstance(mapping.path, str) else mapping.path
                names = [step if isinstance(step, str) else getattr(step.match, "equals", "") for step in steps]
                paths.append((".".join(names), mapping.dest))
    table: dict[str, set[str]] = defaultdict(set)
    for path, unit in paths:
        table[_plain(path)] |= {unit} - {*MAIN_UNITS, REASONING}  # `Usage` has these, mended where a gateway errs
    return dict(table)

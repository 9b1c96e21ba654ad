"""A model's rates as plain numbers: the list's, with the user's own laid over them.

genai-prices works in decimals and checks its data at each call, which is too slow for scoring. So its prices are
turned into rates once, and a property test holds our sums to its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from tracegrade._shared.hosted_tools import GEMINI_SEARCH
from tracegrade._shared.usage import Usage
from tracegrade_scorers.config.prices import Price
from tracegrade_scorers.grading.prices.price_list import DECORATIONS, Listed, find_listed, spellings_of
from tracegrade_scorers.grading.prices.quantities import MAIN_UNITS, ONE_HOUR, REASONING, TOOL_UNITS

PERIOD_NS = 1800 * 10**9  # list prices change by date and by time of day, never within a half hour
LISTED, OWN = "genai-prices", "config"
# The keys of the user's table, by the list's units.
OWN_KEYS = {
    **dict(zip(MAIN_UNITS, ("input", "output", "cached_input", "cache_write"), strict=True)),
    ONE_HOUR: "cache_write_1h",
    REASONING: "reasoning",
    "output_citation_tokens": "citation",
    **{f"{side}_{of}_tokens": f"{of}_{side}" for side in ("input", "output") for of in ("audio", "image", "video")},
    **{f"cache_{of}_read_tokens": f"cached_{of}_input" for of in ("audio", "image")},
}
_MAX_TARIFFS = 4096
_REQUEST = "request"
_COUNTED_AS = {**TOOL_UNITS, "requests": _REQUEST}
# Whoever bills these bills them above plain tokens, so without a rate of their own they are unknown.
_DEARER = frozenset((ONE_HOUR, "input_audio_tokens", "output_audio_tokens", "output_image_tokens"))
_SAME_PRICE = {("groq", "flex")}  # tiers that the list has no variant for, because they need none


class Rates:
    """USD for one of each thing: `tokens` by the list's units, and `counted` by the names of `per_thousand`."""

    def __init__(self, tokens: dict[str, float], counted: dict[str, float], source: str, needed: frozenset[str]):
        self.source, self.counted = source, counted
        self.input, self.output = tokens["input_tokens"], tokens.get("output_tokens")
        self.cached = tokens.setdefault("cache_read_tokens", self.input)
        self.cache_write = tokens.setdefault("cache_write_tokens", self.input)
        self.is_own = False  # the user has given the main rates, and not only added to the list's
        self.discount = 0.0  # already taken off
        self.request = counted.get(_REQUEST, 0.0)
        self.missing = needed - tokens.keys()
        for medium in ("audio", "image"):
            if f"input_{medium}_tokens" in tokens and source != LISTED:
                tokens.setdefault(f"cache_{medium}_read_tokens", self.cached)
        self._surcharges = _surcharges(tokens) if tokens.keys() - MAIN_UNITS else {}
        self._reasoning = self._surcharges.get(REASONING, 0.0)

    def of_tokens(self, usage: Usage, finer: Mapping[str, float] | None = None) -> tuple[float, float]:
        """For the input, with any fee for the request, and for the output."""
        cached, written = usage.cached or 0, usage.cache_write or 0
        fresh = max(0, (usage.input or 0) - cached - written)
        tokens_in = fresh * self.input + cached * self.cached + written * self.cache_write + self.request
        tokens_out = (usage.output or 0) * (self.output or 0.0) + (usage.reasoning or 0) * self._reasoning
        if not (finer and self._surcharges):
            return tokens_in, max(0.0, tokens_out)
        for unit, surcharge in self._surcharges.items():
            count = finer.get(unit, 0)
            if unit.startswith("output"):
                tokens_out += min(count, usage.output or 0) * surcharge
                continue
            if unit.endswith("_read_tokens"):  # where the cached part of a medium is not given, the least that fits
                medium = finer.get(f"input_{unit.split('_')[1]}_tokens", 0)
                count = max(count, min(cached, cached + medium - (usage.input or 0)))
            tokens_in += min(count, usage.input or 0) * surcharge
        return max(0.0, tokens_in), max(0.0, tokens_out)

    def of_tool(self, tool: str) -> float | None:
        return self.counted.get(tool, self.counted.get("web_search") if tool == GEMINI_SEARCH else None)


def _surcharges(rates: dict[str, float]) -> dict[str, float]:
    """What a token of a finer unit costs above what the wider units, which count it too, have charged for it."""
    from genai_prices.data_units import unit_data

    dimensions = {unit: unit_data[unit]["dimensions"].items() for unit in rates}
    above: dict[str, float] = {}
    for unit in sorted(rates, key=lambda unit: len(dimensions[unit])):
        above[unit] = rates[unit] - sum(above[wider] for wider in above if dimensions[wider] < dimensions[unit])
    return {unit: amount for unit, amount in above.items() if unit not in MAIN_UNITS}


# Rates by the input size above which they apply, largest first; or why there are none.
Tariff = tuple[tuple[int, Rates], ...] | str
TariffKey = tuple[str | None, str | None, str | None, str | None, tuple[str, ...], int]  # see `PriceBook._tariff`


class PriceBook:
    """The tariffs of one config."""

    def __init__(self, prices: dict[str, Price], discounts: dict[str, float]) -> None:
        self.prices, self.discounts = prices, discounts
        self._tariffs: dict[TariffKey, Tariff] = {}

    def tariff(self, key: TariffKey) -> Tariff:
        if (found := self._tariffs.get(key)) is None:
            if len(self._tariffs) >= _MAX_TARIFFS:
                self._tariffs.clear()
            found = self._tariffs[key] = self._tariff(*key)
        return found

    def _tariff(
        self,
        answered_by: str | None,
        asked_of: str | None,
        provider: str | None,
        address: str | None,
        tiers: tuple[str, ...],
        period: int,
    ) -> Tariff:
        models = tuple(filter(None, (answered_by, asked_of)))
        if not models:
            return "a model call does not name its model"
        own = self._own_entry(models)
        listed = next(filter(None, (find_listed(model, provider, address) for model in models)), None)
        moment = datetime.fromtimestamp(period * PERIOD_NS / 1e9, UTC) if period else datetime.now(UTC)
        has_own_rates = own is not None and own.input is not None
        factor, context = 1.0, {}
        for tier in tiers:
            if own and tier in own.tiers:
                factor *= own.tiers[tier]
            elif listed and not has_own_rates and (when := _context_of(tier, listed, moment)) is not None:
                context.update(when)
            elif listed or own:
                return f"no price is known for {models[0]} at the tier {tier}"
        prices = vars(listed.model.get_prices(moment, context)) if listed else {}
        if listed and not prices and listed.model.id.endswith(":free"):
            prices = {"input_mtok": 0, "output_mtok": 0}
        if not has_own_rates and prices.get("input_mtok") is None:
            return f"no price is known for {models[0]}"
        starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
        starts |= {own.long_prompt_above} if own and own.long_prompt_above else set()
        ordered = (*sorted(starts, reverse=True), -1)
        return tuple((start, self._rates(listed, prices, own, start, factor)) for start in ordered)

    def _rates(
        self, listed: Listed | None, prices: dict[str, Any], own: Price | None, start: int, factor: float
    ) -> Rates:
        own_discount = own.discount if own else None
        discount = self.discounts.get(listed.provider.id, 0) if listed and own_discount is None else own_discount or 0
        rates = {unit: rate * (1 - discount) for unit, rate in _listed_rates(prices, start).items()}
        tokens = {unit: rate for unit, rate in rates.items() if unit.endswith("_tokens")}
        counted = {name: rates[unit] for unit, name in _COUNTED_AS.items() if unit in rates}
        if own:
            kept = 1 - (own_discount or 0)
            if own.input is not None:
                counted.pop(_REQUEST, None)
                for unit in ("cache_read_tokens", "cache_write_tokens"):
                    tokens.pop(unit, None)
            if own.output is not None:
                tokens.pop(REASONING, None)
            tokens |= {unit: rate * kept for unit, rate in _own_rates(own, start).items()}
            counted |= {name: price / 1000 * kept for name, price in own.per_thousand.items()}
        tokens = {unit: rate * factor for unit, rate in tokens.items()}
        found = Rates(tokens, counted, OWN if own else LISTED, _needing_rates(listed))
        found.is_own, found.discount = own is not None and own.input is not None, discount
        return found

    def _own_entry(self, models: tuple[str, ...]) -> Price | None:
        """An exact entry wins over one that matches only once the id's decorations are stripped."""
        entries = self.prices
        if exact := next((model for model in models if model in entries), None):
            return entries[exact]
        spellings = [spelling for model in models for spelling in spellings_of(model)]
        by_name = {spellings_of(entry)[0]: entry for entry in entries}
        # An entry's date tells one price from another, so it is never stripped; its other decorations are.
        undated = {entry: spellings_of(DECORATIONS[-1].sub(r"\g<0>~", entry)) for entry in entries}
        by_plain_name = {plain.removesuffix("~"): entry for entry in sorted(entries) for plain in undated[entry]}
        found = (entries[table[name]] for table in (by_name, by_plain_name) for name in spellings if name in table)
        return next(found, None)


def _needing_rates(listed: Listed | None) -> frozenset[str]:
    """Google lists no rate for a medium that it bills like text. The list's older OpenAI models just lack one."""
    if listed is None:
        return _DEARER
    is_openais = listed.provider.id in ("openai", "azure")
    return frozenset(("input_audio_tokens", "output_audio_tokens") if is_openais else ())


def _context_of(tier: str, listed: Listed, moment: datetime) -> dict[str, str] | None:
    """The list's `price_context` for a tier. Given one that it has no prices for, it would use the standard ones."""
    if (listed.provider.id, tier) in _SAME_PRICE:
        return {}
    for variant in (listed.model.price_variants or ()) if listed.is_own else ():
        if list(variant.when.values()) == [tier] and (variant.constraint is None or variant.constraint.active(moment)):
            return variant.when
    return None


def _listed_rates(prices: dict[str, Any], start: int) -> dict[str, float]:
    from genai_prices.data_units import unit_data

    rates = {}
    for unit, facts in unit_data.items():
        price = prices.get(facts.get("price_key", unit))
        if price is not None and hasattr(price, "tiers"):
            price = next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
        if price is not None:
            rates[unit] = float(price) / facts["per"]
    return rates


def _own_rates(own: Price, start: int) -> dict[str, float]:
    rises = {False: 1.0, True: 1.0}  # by whether it is output
    if own.long_prompt_above and start >= own.long_prompt_above and own.input and own.output:
        rises = {False: (own.long_prompt_input or 0) / own.input, True: (own.long_prompt_output or 0) / own.output}
    given = {unit: price for unit, key in OWN_KEYS.items() if (price := getattr(own, key)) is not None}
    return {unit: price / 1e6 * rises[unit.startswith("output")] for unit, price in given.items()}

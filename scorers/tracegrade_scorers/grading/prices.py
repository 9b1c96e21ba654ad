"""What a model call cost: from the user's table, from genai-prices, or as it was reported."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from importlib import import_module
from typing import Any

from tracegrade._shared.usage import Usage
from tracegrade_scorers.config.model import Config, Price
from tracegrade_scorers.model.run import ModelCall

_PERIOD_NS = 1800 * 10**9  # list prices change by date and by time of day, never within a half hour
_LATEST_PERIOD = 2**63 // _PERIOD_NS
# Each step strips one decoration from a model id: a router's prefix, a region, a vendor, a revision, a date.
_DECORATIONS = tuple(
    map(re.compile, (r"^.*/", r"^(us|eu|apac|au|jp|global|us-gov)\.", r":\d+$", r"^[a-z]+\.(?=[a-z])", r"-v\d+$",
                     r"[-@](\d{4}-\d\d-\d\d|\d{8}|latest)$"))
)  # fmt: skip
_BEDROCK_ID = re.compile(r"(^|[./])(anthropic|amazon|meta|mistral|cohere|deepseek)\.[a-z]")


@dataclass(frozen=True, slots=True)
class Rates:
    """USD per token."""

    input: float
    output: float
    cached: float
    cache_write: float

    def bill(self, usage: Usage) -> tuple[float, float]:
        cached, written = usage.cached or 0, usage.cache_write or 0
        fresh = max(0, (usage.input or 0) - cached - written)
        return fresh * self.input + cached * self.cached + written * self.cache_write, (usage.output or 0) * self.output


@dataclass(slots=True)
class Bill:
    input: float
    output: float
    source: str | None


@dataclass(slots=True)
class Unpriced:
    reason: str
    estimate: float | None = None


def bill(call: ModelCall, started_ns: int, run_has_cache_counts: bool, config: Config) -> Bill | Unpriced:
    """Without cache counts a list price can overstate the real bill threefold, so a reported cost then wins."""
    if call.ok and call.unread_address is not None:
        return Unpriced(f"Tracegrade cannot read the request to {call.unread_address or 'a provider'}")
    usage = call.usage
    counted = usage.input is not None and usage.output is not None
    rates, source = _own_rates(call, config) if config.prices else None, "config"
    if rates is None:
        rates, source = _list_rates(call, started_ns), "genai-prices"
    if call.reported_cost and not (rates and counted and (source == "config" or run_has_cache_counts)):
        return _as_reported(call, call.reported_cost, rates)
    if rates and (counted or (not call.ok and usage.input)):
        return Bill(*rates.bill(usage), source)
    if not call.ok and not (usage.input or usage.output):
        return Bill(0.0, 0.0, None)
    model = call.response_model or call.model
    if not counted:
        estimate = sum(rates.bill(call.estimated_usage)) if rates and call.estimated_usage else None
        return Unpriced(f"no token usage was recorded for {model or 'a model call'}", estimate)
    return Unpriced(f"no price is known for {model}" if model else "a model call does not name its model")


def _as_reported(call: ModelCall, total: float, rates: Rates | None) -> Bill:
    output = call.reported_output_cost
    if output is None:
        weights = rates.bill(call.usage) if rates else (call.usage.input or 0, call.usage.output or 0)
        output = total * weights[1] / sum(weights) if sum(weights) else 0.0
    return Bill(total - min(output, total), min(output, total), "reported")


@lru_cache(maxsize=4096)
def _spellings(model: str) -> tuple[str, ...]:
    """A model id, then the forms with more and more prefixes and suffixes stripped."""
    spellings = [model[:300].strip().lower()]
    for decoration in _DECORATIONS:
        spellings.append(decoration.sub("", spellings[-1]))
    return tuple(dict.fromkeys(spellings))


def _own_rates(call: ModelCall, config: Config) -> Rates | None:
    """An exact entry wins over one that matches only once the id's decorations are stripped."""
    models = [model for model in (call.response_model, call.model) if model]
    for model in models:
        if model in config.prices:
            return _rates(config.prices[model])
    entry = _closest_entry(tuple(models), tuple(config.prices))
    return _rates(config.prices[entry]) if entry else None


@lru_cache(maxsize=1024)
def _closest_entry(models: tuple[str, ...], entries: tuple[str, ...]) -> str | None:
    spellings = [spelling for model in models for spelling in _spellings(model)]
    by_name = {_spellings(entry)[0]: entry for entry in entries}
    # An entry's date tells one price from another, so it is never stripped; its other decorations are.
    undated = {entry: _spellings(_DECORATIONS[-1].sub(r"\g<0>~", entry)) for entry in entries}
    by_plain_name = {plain.removesuffix("~"): entry for entry in sorted(entries) for plain in undated[entry]}
    return next((table[name] for table in (by_name, by_plain_name) for name in spellings if name in table), None)


def _rates(price: Price) -> Rates:
    cached = price.input if price.cached_input is None else price.cached_input
    written = price.input if price.cache_write is None else price.cache_write
    return Rates(price.input / 1e6, price.output / 1e6, cached / 1e6, written / 1e6)


def _list_rates(call: ModelCall, started_ns: int) -> Rates | None:
    period = min(started_ns // _PERIOD_NS, _LATEST_PERIOD)
    for model in (call.response_model, call.model):
        if model and (tiers := _list_tiers(model, call.provider, period)):
            tokens = call.usage.input or 0
            for above, rates in tiers:
                if tokens > above:
                    return rates
    return None


@lru_cache(maxsize=4096)
def _list_tiers(model: str, provider: str | None, period: int) -> tuple[tuple[int, Rates], ...]:
    """Rates by the input size above which they apply, largest first. Cached: the library takes 110 µs a call."""
    listed = _listed_model(model, provider)
    if listed is None:
        return ()
    moment = datetime.fromtimestamp(period * _PERIOD_NS / 1e9, UTC) if period else datetime.now(UTC)
    price = listed.get_prices(moment)
    parts = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    if parts[0] is None:
        return ()
    starts = {tier.start for part in parts for tier in getattr(part, "tiers", ())}

    def rates_above(start: int) -> Rates:
        tokens, output, cached, written = (_tier_price(part, start) for part in parts)
        return _rates(Price(input=tokens or 0, output=output or 0, cached_input=cached, cache_write=written))

    return tuple((start, rates_above(start)) for start in (*sorted(starts, reverse=True), -1))


def _tier_price(part: Any, start: int) -> float | None:
    if hasattr(part, "tiers"):
        part = next((tier.price for tier in reversed(part.tiers) if tier.start <= start), part.base)
    return None if part is None else float(part)


@lru_cache(maxsize=1024)
def _listed_model(model: str, provider: str | None) -> Any:
    """Spans often name a framework as the provider, or the API's maker for a model that someone else hosts."""
    import genai_prices  # takes a third of a second, and the user's table may make it needless

    spellings = _spellings(model)
    router = spellings[0].partition("/")[0] if "/" in spellings[0] else None
    if any(name in ("ollama", "ollama_chat", "vllm", "hosted_vllm", "lm_studio") for name in (router, provider)):
        return None  # the user's own hardware: the maker's list price does not apply
    hosts = ["aws" if _BEDROCK_ID.search(spellings[0]) else None, provider and provider.lower(), router]
    for host in (*filter(None, hosts), None):
        for spelling in dict.fromkeys((spellings[0], spellings[0].partition("/")[2] or spellings[0], *spellings)):
            try:
                return genai_prices.calc_price(genai_prices.Usage(), spelling, provider_id=host).model
            except (LookupError, ValueError):
                continue
    return None


def load_list_prices() -> None:
    """Call it before an agent runs in this process: this imports httpx2, and an SDK fails on one half imported."""
    import_module("genai_prices")

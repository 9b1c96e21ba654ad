"""What one call cost: by the user's table, by the provider's word, by the list, or as a library reported it."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from tracegrade._shared.hosted_tools import GEMINI_SEARCH
from tracegrade._shared.usage import Usage, extra_iterations, own_counts
from tracegrade._shared.usage_attributes import CUT_OFF
from tracegrade._shared.values import as_name
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.prices.quantities import Quantities, quantities_in
from tracegrade_scorers.grading.prices.rates import OWN, OWN_KEYS, PERIOD_NS, PriceBook, Rates
from tracegrade_scorers.model.run import ModelCall

_LATEST_PERIOD = 2**63 // PERIOD_NS
_STANDARD = {"default", "auto", "standard", "standard_only", "on_demand", "global"}
_UNSTATED = {"unspecified", "traffic_type_unspecified", "not_available"}
_SEARCHES_EACH_CALL = re.compile(r"gpt.*-search-(preview|api)")
_BILLED_BY_PROMPT = re.compile(r"gemini-[12]\b")  # later models are billed for each query
_REPORTED = "reported"


class Fee(NamedTuple):
    """For the calls of one hosted tool."""

    tool: str
    calls: int
    amount: float | None


@dataclass(slots=True)
class Bill:
    input: float
    output: float
    source: str | None
    fees: tuple[Fee, ...] = ()  # on top of the two


@dataclass(slots=True)
class Unpriced:
    reason: str
    estimate: float | None = None
    calls: int = 1


_latest_book = PriceBook({}, {})


def price_book(config: Config) -> PriceBook:
    global _latest_book
    book = _latest_book
    if book.prices is not config.prices or book.discounts is not config.discounts:
        book = _latest_book = PriceBook(config.prices, config.discounts)
    return book


def bill(call: ModelCall, started_ns: int, run_has_cache_counts: bool, book: PriceBook) -> Bill | Unpriced:
    """Without cache counts a list price can overstate the real bill threefold, so a reported cost then wins."""
    usage = call.usage
    tiers = _tiers(usage) if usage.tier or usage.whole else ()
    rates = _rates(call, call.response_model, call.model, usage, tiers, started_ns, book)
    counted = usage.input is not None and usage.output is not None
    worked_out: Bill | Unpriced
    if isinstance(rates, Rates) and (counted or (not call.ok and usage.input)):
        worked_out = _by_rates(call, rates, tiers, started_ns, book)
    elif not call.ok and not (usage.input or usage.output):
        worked_out = Bill(0.0, 0.0, None)
    else:
        worked_out = _without_rates_or_counts(call, rates)
    if call.billed is None and not call.reported_cost:
        return worked_out
    return _with_reported(
        call, worked_out, rates if isinstance(rates, Rates) else None, run_has_cache_counts or bool(tiers)
    )


def bill_side_call(call: ModelCall, started_ns: int, book: PriceBook) -> Bill | Unpriced:
    """Embeddings have no output, and no cache that a library could have missed."""
    if call.ok and call.unread_address is not None:
        return Unpriced(f"Tracegrade cannot read the request to {call.unread_address or 'a provider'}")
    return bill(replace(call, usage=replace(call.usage, output=0)), started_ns, True, book)


def _tiers(usage: Usage) -> tuple[str, ...]:
    whole = usage.whole or {}
    tiers: tuple[str, ...] = ()
    for tier in (usage.tier, whole.get("speed"), whole.get("inference_geo")):
        if tier and isinstance(tier, str) and (tier := tier[:60].lower()) not in _STANDARD and tier not in _UNSTATED:
            tiers += (tier.removeprefix("on_demand_"),)
    return tiers


def _rates(
    call: ModelCall,
    answered_by: str | None,
    asked_of: str | None,
    usage: Usage,
    tiers: tuple[str, ...],
    started_ns: int,
    book: PriceBook,
) -> Rates | str:
    period = min(started_ns // PERIOD_NS, _LATEST_PERIOD)
    tariff = book.tariff((answered_by, asked_of, call.provider, call.address, tiers, period))
    if isinstance(tariff, str):
        return tariff
    tokens = usage.input or 0
    for above, rates in tariff:
        if tokens > above:
            return rates
    return tariff[-1][1]


def _by_rates(
    call: ModelCall, rates: Rates, tiers: tuple[str, ...], started_ns: int, book: PriceBook
) -> Bill | Unpriced:
    usage, model = call.usage, call.response_model or call.model or ""
    whole = usage.whole
    if not (whole or usage.hosted_calls or "-search-" in model):
        return _of_tokens(model, usage, None, rates)
    if whole and CUT_OFF in whole:
        return Unpriced(f"the usage of {model} was cut off by a limit on the length of attributes")
    quantities = quantities_in(whole) if whole else None
    if whole and "iterations" in whole and (iterations := extra_iterations(whole)):
        total = Bill(0.0, 0.0, rates.source)
        for part in (whole, *iterations):  # each is a request of its own, with its own model and length of prompt
            counts, other = own_counts(part), as_name(part.get("model"))
            names = (other, None) if other else (call.response_model, call.model)
            own = _rates(call, *names, counts, tiers, started_ns, book)
            paid = (
                Unpriced(own) if isinstance(own, str) else _of_tokens(other or model, counts, quantities_in(part), own)
            )
            if isinstance(paid, Unpriced):
                return paid
            total.input, total.output = total.input + paid.input, total.output + paid.output
    elif isinstance(paid := _of_tokens(model, usage, quantities, rates), Unpriced):
        return paid
    else:
        total = paid
    if usage.hosted_calls or (quantities and quantities.tools) or "-search-" in model:
        total.fees = _fees(model, {**(usage.hosted_calls or {}), **(quantities.tools if quantities else {})}, rates)
    return total


def _of_tokens(model: str, usage: Usage, quantities: Quantities | None, rates: Rates) -> Bill | Unpriced:
    if usage.output and rates.output is None:
        return Unpriced(f"no price is known for the output tokens of {model}")
    if quantities is None:
        return Bill(*rates.of_tokens(usage), rates.source)
    if missing := rates.missing.intersection(quantities.tokens):
        return Unpriced(f"no price is known for the {OWN_KEYS[min(missing)]} tokens of {model}")
    tokens_in, tokens_out = rates.of_tokens(usage, quantities.tokens)
    for name, count in quantities.others.items():
        if name not in rates.counted:
            return Unpriced(f"no price is known for {name} with {model}")
        tokens_in += count * rates.counted[name]
    return Bill(tokens_in, tokens_out, rates.source)


def _fees(model: str, tools: dict[str, float], rates: Rates) -> tuple[Fee, ...]:
    if _SEARCHES_EACH_CALL.search(model):
        tools.setdefault("web_search", 1)
    if GEMINI_SEARCH in tools and _BILLED_BY_PROMPT.search(model):
        tools[GEMINI_SEARCH] = 1
    fees = []
    for tool, calls in sorted(tools.items()):
        rate = rates.of_tool(tool)
        if rate is not None or not (rates.request and tool == "web_search"):  # a fee for each request covers those
            fees.append(Fee(tool, max(1, int(calls)), None if rate is None else rate * calls))
    return tuple(fees)


def _without_rates_or_counts(call: ModelCall, rates: Rates | str) -> Bill | Unpriced:
    usage, model = call.usage, call.response_model or call.model
    if isinstance(rates, Rates) and rates.is_own and not (rates.input or rates.output or rates.counted):
        return Bill(0.0, 0.0, OWN)  # the user says that it is free, so the counts do not matter
    if isinstance(rates, str) and usage.input is not None and usage.output is not None:
        return Unpriced(rates)
    estimate = sum(rates.of_tokens(call.estimated_usage)) if isinstance(rates, Rates) and call.estimated_usage else None
    return Unpriced(f"no token usage was recorded for {model or 'a model call'}", estimate)


def _with_reported(
    call: ModelCall, worked_out: Bill | Unpriced, rates: Rates | None, knows_better: bool
) -> Bill | Unpriced:
    """The provider's own figure covers its tools. A library's estimate knows of neither those nor a discount."""
    known = worked_out if isinstance(worked_out, Bill) and worked_out.source else None
    fees = known.fees if known else ()
    all_priced = all(fee.amount is not None for fee in fees)
    is_own = rates is not None and rates.is_own
    if known and is_own and all_priced:
        return known
    if call.billed or (call.billed == 0 and not known):
        total = call.billed or 0.0
        listed_fees = sum(fee.amount or 0 for fee in fees)
        fees = fees if all_priced and listed_fees <= total else ()
        total -= listed_fees if fees else 0
    elif not call.reported_cost or (known and (knows_better or is_own)):
        return worked_out
    else:
        total = call.reported_cost * (1 - (rates.discount if rates else 0))
    output = call.reported_output_cost
    if output is None:
        weights = (known.input, known.output) if known else (call.usage.input or 0, call.usage.output or 0)
        output = total * weights[1] / sum(weights) if sum(weights) else 0.0
    return Bill(total - min(output, total), min(output, total), _REPORTED, fees)

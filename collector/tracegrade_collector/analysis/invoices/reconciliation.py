"""What was billed against what was traced, by day and model, with the likely cause of each difference."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

from tracegrade_collector.analysis.fields import SpendReport
from tracegrade_collector.analysis.invoices.exports import Export, Provider
from tracegrade_collector.common.dimensions import HOSTED_PREFIX

Cause = Literal["untraced_traffic", "unpriced_model", "another_price", "judges", "not_billed", "other_charge"]
GROUPING = "day,model,provider"

_TOLERANCE = 0.01
_HALF_A_CENT = 0.005  # Anthropic rounds each row to the cent
_OWN_MODELS: dict[Provider, re.Pattern[str]] = {
    "openai": re.compile(r"(?:gpt(?!-oss)|chatgpt|o\d|text-embedding|codex|computer-use|ft-)"),
    "anthropic": re.compile("claude"),
}
# A line for a tool's calls, in our words or an invoice's. One for its storage is another charge.
_HOSTED_TOOL = re.compile(r"(?:hosted-)?(web-search|file-search|code-interpreter|code-execution)(?!.*storage)")
# They serve the same models, and send invoices of their own.
_RESELLERS = re.compile(r"(?i)azure|^az\.|aws|bedrock|gcp|vertex|google|openrouter")


class InvoiceRow(TypedDict):
    day: str
    provider: Provider
    model: str | None  # None for a whole day, if the export is not grouped by model
    billed: float | None
    seen: float | None
    difference: float | None
    judges: float
    billed_tokens: float | None
    seen_tokens: float | None
    unpriced_share: float
    cause: Cause | None


class InvoiceTotal(TypedDict):
    billed: float | None
    seen: float | None
    difference: float | None
    judges: float


class Reconciliation(TypedDict):
    first_day: str
    last_day: str
    rows: list[InvoiceRow]
    total: InvoiceTotal


class _Key(NamedTuple):
    day: str
    provider: Provider
    model: str


@dataclass
class _Account:
    """Both sides of one day and model. A figure of the invoice is None if no export gives it."""

    name: str
    is_model: bool = True
    billed: float | None = None
    list_cost: float = 0
    billed_tokens: float | None = None
    rounding: float = 0
    seen: float = 0
    seen_tokens: float | None = 0
    calls: float = 0
    unpriced_calls: float = 0
    judges: float = 0

    @property
    def price_ratio(self) -> float | None:
        return self.billed / self.seen if self.billed and self.seen and not self.unpriced_calls else None


def model_key(name: str) -> str:
    """The same for `claude-sonnet-4-5-20250929` and `Claude Sonnet 4.5`, or `openai/gpt-4o` and `gpt-4o-2024-08-06`."""
    text = "-".join(re.findall("[a-z0-9]+", name.lower().rpartition("/")[2]))
    if tool := _HOSTED_TOOL.match(text):
        return HOSTED_PREFIX + tool[1]
    text = re.sub(r"^(?:openai|anthropic)-|-(?:20\d\d-?\d\d-?\d\d|latest)$", "", text)
    if not text.startswith("claude"):
        return text
    return "-".join(sorted(text.split("-"), key=str.isdigit)).removesuffix("-0")


def reconcile(exports: Sequence[Export], spend: SpendReport, first_day: str, last_day: str) -> Reconciliation:
    """`spend` is grouped by `GROUPING`."""
    accounts = _billed(exports, first_day, last_day)
    _add_seen(accounts, exports, spend)
    ratios: dict[str, list[float]] = defaultdict(list)
    for key, account in accounts.items():
        ratios[key.model] += filter(None, [account.price_ratio])
    rows = [
        _row(key, account, ratios[key.model])
        for key, account in sorted(accounts.items())
        if account.billed or account.billed_tokens or account.calls or account.judges
    ]
    billed, seen = _sum(row["billed"] for row in rows), _sum(row["seen"] for row in rows)
    is_whole = billed is not None and all(row["billed"] is not None for row in rows)
    total: InvoiceTotal = {
        "billed": billed,
        "seen": seen,
        "difference": (billed or 0) - seen if is_whole and seen is not None else None,
        "judges": sum(row["judges"] for row in rows),
    }
    return {"first_day": first_day, "last_day": last_day, "rows": rows, "total": total}


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _covering(exports: Sequence[Export], provider: Provider, day: str) -> list[Export]:
    return [one for one in exports if one.provider == provider and str(one.days[0]) <= day <= str(one.days[1])]


def _account(accounts: dict[_Key, _Account], exports: Sequence[Export], key: _Key, name: str) -> _Account:
    """What an export of that day does not list, it gives as zero."""
    if key not in accounts:
        covering = _covering(exports, key.provider, key.day)
        accounts[key] = _Account(
            name if key.model else "",
            billed=0 if any(one.has_costs for one in covering) else None,
            billed_tokens=0 if any(one.has_tokens for one in covering) else None,
        )
    return accounts[key]


def _billed(exports: Sequence[Export], first_day: str, last_day: str) -> dict[_Key, _Account]:
    lines = [line for export in exports for line in export.lines if first_day <= str(line.day) <= last_day]
    ungrouped = {(line.day, line.provider) for line in lines if not line.name and (line.cost or line.tokens)}
    accounts: dict[_Key, _Account] = {}
    for line in lines:
        model = "" if (line.day, line.provider) in ungrouped else model_key(line.name)
        if not model and (line.day, line.provider) not in ungrouped:
            continue  # a day without usage
        account = _account(accounts, exports, _Key(str(line.day), line.provider, model), line.name)
        account.is_model = line.is_model or not model
        if line.cost is not None:
            account.billed = (account.billed or 0) + line.cost
            account.list_cost += line.cost if line.list_cost is None else line.list_cost
            account.rounding += _HALF_A_CENT * (round(line.cost, 2) == line.cost and line.provider == "anthropic")
        if line.tokens is not None:
            account.billed_tokens = (account.billed_tokens or 0) + line.tokens
    return accounts


def _add_seen(accounts: dict[_Key, _Account], exports: Sequence[Export], spend: SpendReport) -> None:
    billed_by = {key.model: key.provider for key in accounts if key.model}

    def account_for(day: str, name: str, served_by: str = "") -> _Account | None:
        model = model_key(name)
        makers = (provider for provider, pattern in _OWN_MODELS.items() if pattern.match(model))
        # Both providers have tools of the same names.
        named = (provider for provider in _OWN_MODELS if provider == served_by and model.startswith(HOSTED_PREFIX))
        provider = next(named, None) or billed_by.get(model) or next(makers, None)
        if provider is None or not _covering(exports, provider, day):
            return None
        return accounts.get(_Key(day, provider, "")) or _account(accounts, exports, _Key(day, provider, model), name)

    for row in spend["rows"]:
        day, name, provider = (row["names"][dimension] or "" for dimension in GROUPING.split(","))
        if not _RESELLERS.search(provider) and (account := account_for(day, name, provider)):
            account.seen += row["cost"] or 0
            account.calls += row["calls"]
            account.unpriced_calls += row["calls"] * (row["unpriced_share"] or 0)
            if name.startswith(HOSTED_PREFIX):
                continue
            if row["input_tokens"] is None or account.seen_tokens is None:
                account.seen_tokens = None
            else:
                account.seen_tokens += row["input_tokens"] + (row["output_tokens"] or 0)
    for paid in spend["judges"]:
        if account := account_for(paid["day"], paid["model"] or ""):
            account.judges += paid["cost"]


def _row(key: _Key, account: _Account, ratios: list[float]) -> InvoiceRow:
    seen = None if account.unpriced_calls and not account.seen else account.seen
    return {
        "day": key.day,
        "provider": key.provider,
        "model": account.name or None,
        "billed": account.billed,
        "seen": seen,
        "difference": None if account.billed is None or seen is None else account.billed - seen,
        "judges": account.judges,
        "billed_tokens": account.billed_tokens,
        "seen_tokens": account.seen_tokens,
        "unpriced_share": account.unpriced_calls / account.calls if account.calls else 0,
        "cause": _cause(account, ratios),
    }


def _near(one: float, other: float, slack: float = 0) -> bool:
    return abs(one - other) <= max(_TOLERANCE * max(one, other), slack)


def _cause(account: _Account, ratios: list[float]) -> Cause | None:
    """`ratios` are the model's billed cost over its traced cost, on each day."""
    billed, tokens, seen_tokens = account.billed, account.billed_tokens, account.seen_tokens
    if not (account.is_model or account.calls):
        return "other_charge"
    if account.unpriced_calls:
        return "unpriced_model"
    if billed is not None and (account.calls or not tokens) and _near(billed, account.seen, account.rounding):
        return None
    if account.judges and billed is not None and _near(billed, account.seen + account.judges, account.rounding):
        return "judges"
    if not account.calls:
        return "untraced_traffic"
    if tokens is not None and seen_tokens is not None and (tokens or seen_tokens):
        if not _near(tokens, seen_tokens):
            return "untraced_traffic" if tokens > seen_tokens else "not_billed"
        return None if billed is None else "another_price"
    if not billed:
        return None if billed is None else "not_billed"
    # With no tokens to go by: traffic that is missed varies from day to day, and a price does not.
    ratio = account.price_ratio or 0
    is_steady = len(ratios) > 1 and sum(_near(ratio, other) for other in ratios) > max(1, len(ratios) / 2)
    is_list_price = _near(account.list_cost, account.seen, account.rounding)
    return "another_price" if billed < account.seen or is_steady or is_list_price else "untraced_traffic"

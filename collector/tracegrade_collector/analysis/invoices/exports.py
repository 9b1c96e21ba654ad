"""Reads the CSV files that OpenAI's and Anthropic's consoles export. Each has one of costs and one of tokens."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_scorers.tables.cells import BadCell, read_amounts, read_counts, read_days
from tracegrade_scorers.tables.table import BadRow, Table, read_csv

Provider = Literal["openai", "anthropic"]
Value = TypeVar("Value")

_NOTHING = {"", "-", "--", "n/a", "null", "none", "nan"}
_LINE_ITEM = re.compile(r"(?:[^|]*\|)?\s*(?P<model>[^\s,]+)[^,]*,.*")  # as in "batch | gpt-4o, cached input"


@dataclass(frozen=True)
class _Layout:
    provider: Provider
    days: tuple[str, ...]  # a row's first one that is filled in counts, as with `amounts` and `names`
    amounts: tuple[str, ...]
    names: tuple[str, ...]
    tokens: tuple[str, ...]  # these add up


_LAYOUTS = (
    _Layout(
        "openai",
        ("start_time_iso", "start_time"),  # a spreadsheet rounds the second to 1.8E+09
        ("amount_value", "cost_usd"),
        ("model", "line_item"),
        ("input_tokens", "output_tokens"),  # the input includes the cached tokens
    ),
    _Layout(
        "anthropic",
        ("usage_date_utc",),
        ("cost_usd",),
        ("model_version", "model", "cost_type"),
        (
            "usage_input_tokens_no_cache",
            "usage_input_tokens_cache_write_5m",
            "usage_input_tokens_cache_write_1h",
            "usage_input_tokens_cache_read",
            "usage_output_tokens",
        ),
    ),
)


@dataclass(frozen=True)
class BilledLine:
    provider: Provider
    day: date
    name: str  # empty if the export is not grouped by model
    is_model: bool  # or else another charge, such as web searches
    cost: float | None
    list_cost: float | None  # before any discount
    tokens: float | None


@dataclass(frozen=True)
class Export:
    provider: Provider
    has_costs: bool
    has_tokens: bool
    days: tuple[date, date]  # the first and the last, with or without usage
    lines: list[BilledLine]


@dataclass(frozen=True)
class _Table:
    path: Path
    rows: dict[int, dict[str, str]]  # by line number, the cells that hold something

    def column(
        self, names: Collection[str], read: Callable[[Collection[str]], Mapping[str, Value]]
    ) -> dict[int, Value]:
        """By line number, from each row's first cell of these."""
        found = {
            number: (name, row[name])
            for number, row in self.rows.items()
            if (name := next((name for name in names if name in row), None))
        }
        try:
            values = read(dict.fromkeys(cell for _, cell in found.values()))
        except BadCell as fault:
            number, name = next((number, name) for number, (name, cell) in found.items() if cell == fault.cell)
            raise TracegradeError(f"{self.path}, line {number}: {name} {fault.cell[:40]!r} {fault}") from None
        return {number: values[cell] for number, (_, cell) in found.items()}


def read_export(path: Path, month: str | None = None) -> Export:
    """`month`, such as 2026-12, only settles dates that can be read in two ways."""
    try:
        found = read_csv(read_text(path), _layout_of)
        if found is None or (layout := _layout_of(found.header)) is None:
            raise TracegradeError(
                f"{path}: not a CSV export of costs or usage. OpenAI's has start_time with amount_value or "
                "input_tokens, and Anthropic's has usage_date_utc with cost_usd or usage_output_tokens"
            )
        header = list(map(_column_name, found.header))
        table = _Table(path, dict(_rows(found, layout, header)))
    except BadRow as fault:
        raise TracegradeError(f"{path}, line {fault.line}: {fault}") from None
    if not table.rows:
        raise TracegradeError(f"{path}: there is no row below the header")
    amounts = partial(read_amounts, usual_mark=found.decimal_mark)
    days = table.column(layout.days, partial(read_days, month=month))
    costs, list_costs = table.column(layout.amounts, amounts), table.column(["list_price_usd"], amounts)
    counts = [table.column([name], read_counts) for name in layout.tokens]
    lines = []
    for number, row in table.rows.items():
        if (currency := row.get("amount_currency", "usd")).lower() not in ("usd", "$"):
            raise TracegradeError(f"{path}, line {number}: the amount is in {currency[:20]!r}, and costs are in USD")
        tokens = [column[number] for column in counts if number in column]
        if tokens or number in costs:
            figures = costs.get(number), list_costs.get(number), sum(tokens) if tokens else None
            lines.append(BilledLine(layout.provider, days[number], *_subject(layout, row), *figures))
    has_costs, has_tokens = (not set(names).isdisjoint(header) for names in (layout.amounts, layout.tokens))
    return Export(layout.provider, has_costs, has_tokens, (min(days.values()), max(days.values())), lines)


def _column_name(title: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", title.lower()))


def _layout_of(titles: list[str]) -> _Layout | None:
    header = set(map(_column_name, titles))
    return next((each for each in _LAYOUTS if header & set(each.days) and header & {*each.amounts, *each.tokens}), None)


def _rows(table: Table, layout: _Layout, header: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, given in table.rows():
        cells = [cell.removeprefix("'") for cell in given]
        row = {name: cell for name, cell in zip(header, cells, strict=True) if cell.lower() not in _NOTHING}
        if _is_data(layout, row, cells):
            if row.keys().isdisjoint(layout.days):
                raise BadRow(line, f"it has no {layout.days[-1]}")
            yield line, row


def _is_data(layout: _Layout, row: dict[str, str], cells: list[str]) -> bool:
    """Not an empty row, a note, a row of totals, or the header of a second export that was pasted below."""
    first = next(filter(None, cells), "")
    if re.match(r"(?i)(?:grand |sub)?(?:totals?|sum)\b", first) or _column_name(first) in row:
        return False
    has_day = any(re.search(r"\d", row.get(name, "")) for name in layout.days)
    return (has_day and len(row) > 1) or not row.keys().isdisjoint({*layout.amounts, *layout.tokens})


def _subject(layout: _Layout, row: dict[str, str]) -> tuple[str, bool]:
    column = next((name for name in layout.names if name in row), None)
    if column == "line_item" and (item := _LINE_ITEM.fullmatch(row[column])):
        return item["model"], True
    name = row[column] if column else ""
    is_other = column == "cost_type" or (column == "line_item" and not re.fullmatch(r"\S*[\d-]\S*", name))
    return name, not is_other

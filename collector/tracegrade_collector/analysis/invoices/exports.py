"""Reads the CSV files that OpenAI's and Anthropic's consoles export. Each has one of costs and one of tokens."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_collector.analysis.invoices.cells import BadCell, read_amounts, read_counts, read_days

Provider = Literal["openai", "anthropic"]
Value = TypeVar("Value")

_HEADER_WITHIN = 30  # lines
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
    text = read_text(path)
    layout, delimiter, header, start = _find_header(path, text)
    table = _Table(path, dict(_rows(path, text, layout, delimiter, header, start)))
    if not table.rows:
        raise TracegradeError(f"{path}: there is no row below the header")
    amounts = partial(read_amounts, usual_mark="," if delimiter == ";" else ".")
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


def _find_header(path: Path, text: str) -> tuple[_Layout, str, list[str], int]:
    """With the delimiter and the header's line number. People put titles and notes above it."""
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            header = [_column_name(title) for title in line.split(delimiter)]
            for layout in _LAYOUTS:
                if set(header) & set(layout.days) and set(header) & {*layout.amounts, *layout.tokens}:
                    return layout, delimiter, header, number
    raise TracegradeError(
        f"{path}: not a CSV export of costs or usage. OpenAI's has start_time with amount_value or input_tokens, and "
        "Anthropic's has usage_date_utc with cost_usd or usage_output_tokens"
    )


def _rows(
    path: Path, text: str, layout: _Layout, delimiter: str, header: list[str], start: int
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(islice(io.StringIO(text), start, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            number, cells = start + reader.line_num, [cell.strip().removeprefix("'") for cell in cells]
            if any(cells[len(header) :]):
                raise TracegradeError(f"{path}, line {number}: it has more cells than the header")
            row = {name: cell for name, cell in zip(header, cells, strict=False) if cell.lower() not in _NOTHING}
            if _is_data(layout, row, cells):
                if row.keys().isdisjoint(layout.days):
                    raise TracegradeError(f"{path}, line {number}: it has no {layout.days[-1]}")
                yield number, row
    except csv.Error as error:
        raise TracegradeError(f"{path}, line {start + reader.line_num}: {error}") from None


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

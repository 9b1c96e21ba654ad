"""A header and the rows below it, from CSV or from a sheet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

HEADER_WITHIN = 30  # lines; people put titles and notes above it
_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 100_000
_LONGEST_CELL = 512 * 2**20  # a cell may hold all the spans of a trace

IsHeader = Callable[[list[str]], object]


class Row(NamedTuple):
    line: int  # where it starts
    cells: list[str]


class BadRow(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Table:
    header: list[str]
    header_line: int
    below: Iterable[Row]
    sheet: str | None = None
    decimal_mark: str = "."  # the likelier one, for a number that could be read in two ways

    def rows(self) -> Iterator[Row]:
        """Each has as many cells as the header. Empty rows and repeats of the header are left out. Raises BadRow."""
        width, titles = len(self.header), [title.casefold() for title in self.header]
        for line, given in self.below:
            cells = list(map(str.strip, given))
            if any(cells[width:]):
                raise BadRow(line, "it has more cells than the header. A text with the separator in it needs quotes")
            cells = cells[:width] + [""] * (width - len(cells))
            if any(cells) and not all(
                _title(cell[:200]).casefold() == t for cell, t in zip(cells, titles, strict=True)
            ):
                yield Row(line, cells)

    def place(self, line: int) -> str:
        return f"line {line}" if self.sheet is None else f"sheet '{self.sheet}', row {line}"


@dataclass(frozen=True, slots=True)
class CsvLayout:
    lines_above: int
    delimiter: str


def csv_layout(start: str, is_header: IsHeader) -> CsvLayout | None:
    """From the start of a file. None if no line is the header."""
    for number, line in enumerate(islice(io.StringIO(start, newline=""), HEADER_WITHIN)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:_LONGEST_HEADER].strip("\ufeff\r\n")], delimiter=delimiter), [])
            if is_header(list(map(_title, cells))):
                return CsvLayout(number, delimiter)
    return None


def stream_csv(lines: Iterable[str], layout: CsvLayout) -> Table:
    """Reads no further than the rows that are asked for."""
    rows = _csv_rows(lines, layout)
    line, titles = next(rows)
    return Table(list(map(_title, titles)), line, rows, decimal_mark="," if layout.delimiter == ";" else ".")


def read_csv(text: str, is_header: IsHeader) -> Table | None:
    layout = csv_layout(text, is_header)
    return stream_csv(io.StringIO(text, newline=""), layout) if layout else None


def sheet_table(name: str, rows: list[Row], is_header: IsHeader) -> Table | None:
    for index, (line, cells) in enumerate(rows[:HEADER_WITHIN]):
        if is_header(titles := list(map(_title, cells))):
            return Table(titles, line, rows[index + 1 :], name)
    return None


def _csv_rows(lines: Iterable[str], layout: CsvLayout) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    is_over = False

    def feed() -> Iterator[str]:
        nonlocal is_over
        yield from islice(lines, layout.lines_above, None)
        is_over = True

    reader = csv.reader(feed(), delimiter=layout.delimiter, skipinitialspace=True)
    line = layout.lines_above + 1
    try:
        for cells in reader:
            if is_over:  # the row has swallowed the rest of the file
                raise BadRow(line, "not valid CSV: a quote is never closed")
            yield Row(line, cells)
            line = layout.lines_above + reader.line_num + 1
    except csv.Error as error:
        raise BadRow(line, f"not valid CSV: {error}") from error


def _title(cell: str) -> str:
    return cell.replace("\ufeff", "").strip().strip('"').strip()

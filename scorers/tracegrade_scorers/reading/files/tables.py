"""Exports in the form of a table: CSV, and the layouts in which pandas writes JSON. Each row becomes an object."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

from tracegrade._shared.values import as_dict, as_list, literal
from tracegrade_scorers.reading.files.json_stream import MAX_VALUE_CHARS

# A table has one of these sets of columns, if it is Phoenix's, MLflow's, LangSmith's or Langfuse's.
_COLUMNS = (
    {"context.trace_id", "name"},
    {"annotator_kind"},
    {"spans", "tags"},
    {"id", "run_type"},
    {"id", "traceid"},
    {"id", "trace_id"},
    {"id", "timestamp", "bookmarked"},
)
_TEXT_COLUMNS = (".value", "input", "output")
_TITLE_LINES = 10


@dataclass(frozen=True, slots=True)
class CsvLayout:
    header_line: int  # from zero
    delimiter: str


def csv_layout(start: str) -> CsvLayout | None:
    """From the start of a file, if it is a table of traces."""
    if start.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return None
    for number, line in enumerate(start.splitlines()[:_TITLE_LINES]):
        for delimiter in ",;\t|":
            if _is_known({cell.strip('\ufeff" ').lower() for cell in line.split(delimiter)}):
                return CsvLayout(number, delimiter)
    return None


class CsvRows:
    """Raises ValueError; `line` is then the place."""

    def __init__(self, text: TextIO, layout: CsvLayout) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_VALUE_CHARS))
        self._skipped = layout.header_line
        lines = islice(text, layout.header_line, None)
        self._reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)

    @property
    def line(self) -> int:
        return self._skipped + self._reader.line_num

    def documents(self) -> Iterator[dict[str, Any]]:
        try:
            first_row = next(self._reader)
            header = [name.strip("\ufeff ") for name in first_row]
            if not any(map(str.islower, header)):
                header = [name.lower() for name in header]
            for cells in self._reader:
                if any(cells[len(header) :]):
                    raise ValueError("the row has more cells than the header")
                if any(map(str.strip, cells)) and cells != first_row:
                    cells += [""] * (len(header) - len(cells))
                    yield {name: _cell(name, text.strip()) for name, text in zip(header, cells, strict=False) if name}
        except csv.Error as error:
            raise ValueError(f"not valid CSV: {error}") from error


def frame_rows(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of what `DataFrame.to_json` wrote by columns (its default), by index, or split."""
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    if not all(isinstance(value, dict) for value in document.values()):
        return None
    first_value = next(iter(document.values()))
    if _is_known(set(map(str.lower, document))):
        return [{name: column.get(index) for name, column in document.items()} for index in first_value]
    return list(document.values()) if all(_is_known(set(map(str.lower, row))) for row in document.values()) else None


def _is_known(columns: set[str]) -> bool:
    return any(needed <= columns for needed in _COLUMNS)


def _cell(column: str, text: str) -> Any:
    """pandas writes a list or an object as Python would print it."""
    if text.startswith(("{", "[")) and not column.endswith(_TEXT_COLUMNS):
        return as_dict(text) or as_list(text) or literal(text) or text
    return text or None

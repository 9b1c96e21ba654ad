"""Exports in the form of a table: CSV, and the layouts in which pandas writes JSON. Each row becomes an object."""

from collections.abc import Iterator
from typing import Any, TextIO

from tracegrade._shared.values import as_dict, as_list, literal
from tracegrade_scorers.tables.table import BadRow, CsvLayout, csv_layout, stream_csv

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


def trace_layout(start: str) -> CsvLayout | None:
    """From the start of a file, if it is a table of traces."""
    if start.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return None
    return csv_layout(start, lambda titles: _is_known(set(map(str.lower, titles))))


class CsvRows:
    """Raises ValueError; `line` is then the place."""

    def __init__(self, text: TextIO, layout: CsvLayout) -> None:
        self._text, self._layout = text, layout
        self.line = layout.lines_above + 1

    def documents(self) -> Iterator[dict[str, Any]]:
        try:
            table = stream_csv(self._text, self._layout)
            header = table.header if any(map(str.islower, table.header)) else list(map(str.lower, table.header))
            for row in table.rows():
                self.line = row.line
                yield {name: _cell(name, text) for name, text in zip(header, row.cells, strict=True) if name}
        except BadRow as fault:
            self.line = fault.line
            raise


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

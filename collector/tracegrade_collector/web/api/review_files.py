"""Reads reviews from a CSV file, as we export it or as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.web.api.csv_files import unguarded

_HEADER_WITHIN = 30  # lines
_COLUMNS = {
    **dict.fromkeys(("traceid", "trace"), "trace_id"),
    **dict.fromkeys(("passed", "verdict", "label"), "passed"),
    **dict.fromkeys(("note", "notes", "comment", "reason"), "note"),
    "reviewer": "reviewer",
    "queue": "queue",
}
_VERDICTS = {
    **dict.fromkeys(("true", "pass", "passed", "yes", "y", "1", "1.0", "verdadero", "sí", "si", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "fail", "failed", "no", "n", "0", "0.0", "falso", "falsch", "faux"), False),
    **dict.fromkeys(("skip", "skipped"), None),
}


def read_reviews(text: str) -> Iterator[tuple[str, dict[str, object] | None]]:
    """The place of each row, and its fields. A row whose verdict is still empty has none."""
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, columns = _header(lines)
    rows, line = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=False), start + 1
    try:
        for row in rows:
            place, line = f"line {line}", start + rows.line_num + 1
            if any(cell.strip() for cell in row[len(columns) :]):
                raise TracegradeError(f"{place}: more cells than the header has. Put quotes around the note")
            cells = {name: unguarded(cell.strip()) for name, cell in zip(columns, row, strict=False) if cell.strip()}
            cells.pop("", None)
            if not cells or _columns(row) == columns:
                continue
            verdict = cells.get("passed", "").casefold()
            if verdict and verdict not in _VERDICTS:
                raise TracegradeError(f"{place}: {cells['passed'][:40]!r} is no verdict. Write pass, fail or skip")
            yield place, {**cells, "passed": _VERDICTS[verdict]} if verdict else None
    except csv.Error as error:
        raise TracegradeError(f"line {line}: {error}") from error


def _columns(cells: list[str]) -> list[str]:
    return [_COLUMNS.get(re.sub(r"[\W_]", "", cell.casefold()), "") for cell in cells]


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            columns = _columns(next(csv.reader([line[:10_000].strip("\r\n")], delimiter=delimiter), []))
            if {"trace_id", "passed"} <= set(columns):
                if twice := [name for name in columns if name and columns.count(name) > 1]:
                    raise TracegradeError(f"line {number}: two columns give '{twice[0]}'. Rename or remove one")
                return number, delimiter, columns
    raise TracegradeError("line 1: expected a header with the columns trace_id and passed")

"""Reads reviews from a CSV file, as we export it or as a spreadsheet saves it."""

import re
from collections.abc import Iterator

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.web.api.csv_files import unguarded
from tracegrade_scorers.tables.cells import TRUTH_VALUES
from tracegrade_scorers.tables.table import BadRow, read_csv

_COLUMNS = {
    **dict.fromkeys(("traceid", "trace"), "trace_id"),
    **dict.fromkeys(("passed", "verdict", "label"), "passed"),
    **dict.fromkeys(("note", "notes", "comment", "reason"), "note"),
    "reviewer": "reviewer",
    "queue": "queue",
}
_VERDICTS = {
    **TRUTH_VALUES,
    **dict.fromkeys(("pass", "passed"), True),
    **dict.fromkeys(("fail", "failed"), False),
    **dict.fromkeys(("skip", "skipped"), None),
}


def read_reviews(text: str) -> Iterator[tuple[str, dict[str, object] | None]]:
    """The place of each row, and its fields. A row whose verdict is still empty has none."""
    try:
        table = read_csv(text, lambda titles: {"trace_id", "passed"} <= set(_columns(titles)))
        if table is None:
            raise BadRow(1, "expected a header with the columns trace_id and passed")
        columns = _columns(table.header)
        if twice := [name for name in columns if name and columns.count(name) > 1]:
            raise BadRow(table.header_line, f"two columns give '{twice[0]}'. Rename or remove one")
        for line, row in table.rows():
            cells = {name: unguarded(cell) for name, cell in zip(columns, row, strict=True) if name and cell}
            verdict = cells.get("passed", "").casefold()
            if verdict and verdict not in _VERDICTS:
                raise BadRow(line, f"{cells['passed'][:40]!r} is no verdict. Write pass, fail or skip")
            if cells:
                yield table.place(line), {**cells, "passed": _VERDICTS[verdict]} if verdict else None
    except BadRow as fault:
        raise TracegradeError(f"line {fault.line}: {fault}") from fault


def _columns(cells: list[str]) -> list[str]:
    return [_COLUMNS.get(re.sub(r"[\W_]", "", cell.casefold()), "") for cell in cells]

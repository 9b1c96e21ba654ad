"""Cases in a .csv or .xlsx file: one a row, under headers that are a case's keys."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from tracegrade._shared.text_files import read_text
from tracegrade._shared.values import literal
from tracegrade_scorers.suite.documents import composed, parse_json
from tracegrade_scorers.suite.model import CHECK_KINDS, Case, Expectations, Scenario
from tracegrade_scorers.tables.cells import TRUTH_VALUES, BadCell, read_amounts, read_counts
from tracegrade_scorers.tables.table import IsHeader, Row, Table, read_csv, sheet_table
from tracegrade_scorers.tables.workbook import UNCALCULATED, read_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")

_CHECKS = tuple(map(to_camel, CHECK_KINDS))  # as columns, each adds to the checklist
_KEYS = {key.lower(): key for key in (*map(to_camel, {**Case.model_fields, **Scenario.model_fields}), *_CHECKS)}
del _KEYS["action"]  # as a header, it more likely means something else
_ASKING = {"input", "turns", "goal"}
_EXPECTING = {*map(to_camel, Expectations.model_fields), "checklist", "forbiddenSignals", "goal", "turns", *_CHECKS}
_NAMES = {"expectedActions", "forbiddenActions", "forbiddenSignals", "tags"}
_OBJECTS = {"history", "context", "tools", "maxCalls"}
_FLAGS = {"critical", "mustPass", "strictTools", "ignoreNestedCalls"}
_AMOUNTS = {"maxCost", "minQuality"}
_COUNTS = {"maxTurns", "optimalTokens", "humanBaselineMs"}
_NOTHING = {"", "-", "--", "–", "—", "n/a", "null"}
_NO_TOOL = {"none", "no tool", "no tools"}
_FORMULA_ERROR = re.compile(r"#(?:[A-Z¿¡/0]{3,}[!?]|N/A)")


def column_name(title: str) -> str:
    """The same for `Expected actions`, `expected_actions:` and `Max cost (USD)`."""
    return re.sub(r"\(.*?\)|[\W_]", "", title).casefold()


def key_of(title: str) -> str | None:
    return _KEYS.get(column_name(title))


def closest_key(title: str) -> str | None:
    close = difflib.get_close_matches(column_name(title), _KEYS, n=1, cutoff=0.8)
    return _KEYS[close[0]] if close else None


def is_case_header(titles: list[str]) -> bool:
    keys = set(map(key_of, titles))
    return bool(keys & _ASKING and keys & _EXPECTING) and sum(map(bool, titles)) > 1


def read_tables(path: Path, is_header: IsHeader) -> tuple[list[Table], list[str]]:
    """The tables with such a header, and the names of the sheets that are hidden or have none."""
    if path.suffix.lower() != ".xlsx":
        table = read_csv(read_text(path), is_header)
        return [table] if table else [], []
    sheets = [sheet for sheet in read_workbook(path) if sheet.rows]
    tables = {sheet.name: None if sheet.hidden else sheet_table(sheet.name, sheet.rows, is_header) for sheet in sheets}
    return list(filter(None, tables.values())), [name for name, table in tables.items() if not table]


def data_rows(table: Table) -> list[Row]:
    """Without lines of comment, and rows of totals."""
    return [row for row in table.rows() if not _is_aside(row.cells)]


def _is_aside(cells: list[str]) -> bool:
    first, *rest = filter(None, cells)
    if re.fullmatch(r"(?i)(?:grand |sub)?(?:totals?|sum):?", first):
        return not any(map(str.isalpha, "".join(rest)))
    return first.startswith("# ") and not rest


def entry_of(cells: Sequence[tuple[str, Any]], decimal_mark: str = ".") -> dict[str, Any]:
    """A case as its JSON file would have it, from pairs of a key and a cell. Raises ValueError."""
    entry: dict[str, Any] = {}
    for key, cell in cells:
        try:
            value = _value(key, composed(cell), decimal_mark) if isinstance(cell, str) else cell
        except ValueError as error:
            told = f"{error.cell[:40]!r} {error}" if isinstance(error, BadCell) else error
            raise ValueError(f"{key}: {told}") from None
        if value is None:
            continue
        if key in _CHECKS:
            key, value = "checklist", [{key: each} for each in (value if isinstance(value, list) else [value])]
        if key in entry and not (isinstance(value, list) and isinstance(entry[key], list)):
            raise ValueError(f"{key}: two columns give it")
        entry[key] = entry[key] + value if key in entry else value
    return entry


def unread_columns(table: Table, rows: Sequence[Row]) -> Mapping[str, str | None]:
    """The titles of the columns that hold something and name no key, each with the key that may be meant."""
    return {
        title or f"number {place + 1}": closest_key(title)
        for place, title in enumerate(table.header)
        if not key_of(title) and any(row.cells[place] for row in rows)
    }


def _value(key: str, text: str, decimal_mark: str) -> Any:
    if _FORMULA_ERROR.fullmatch(text):
        cause = (
            "has no result. Open the file in a spreadsheet, and save it" if text == UNCALCULATED else f"gives {text}"
        )
        raise ValueError(f"the cell's formula {cause}")
    if not text or (text.casefold() in _NOTHING and key not in ("input", "expectedOutput", "equals")):
        return None
    if key in _FLAGS:
        if (flag := True if text in "xX✓✔" else TRUTH_VALUES.get(text.casefold())) is None:
            raise BadCell(text, "is neither true nor false")
        return flag
    if key in _AMOUNTS:
        number = unicodedata.normalize("NFKC", text).removesuffix("%")
        return read_amounts([number], decimal_mark)[number] / (100 if text.endswith("%") else 1)
    if key in _COUNTS:
        return read_counts([text])[text]
    if key in _OBJECTS:
        return _structure(text)
    if key not in (*_NAMES, "expectedEntities", "checklist", "turns"):
        return text
    if text.startswith(("[", "{")):
        value = _structure(text)
        items = value if isinstance(value, list) else [value]
    elif key in _NAMES:
        items = [] if text.casefold() in _NO_TOOL else _parts(text, r"[,;|\n→]|-?>")
    elif key == "expectedEntities":
        items = _parts(text, r"[;|\n]" if re.search(r"[;|\n]", text) else r"(?<!\d),|,(?!\d)")
    else:
        items = _parts(text, r"\n")
    said_as = {"checklist": "judge", "turns": "user"}.get(key)
    return [{said_as: item} if said_as and isinstance(item, str) else item for item in items]


def _parts(text: str, separator: str) -> list[str]:
    return list(
        filter(None, (re.sub(r"^(?:[-•*]|\d+[.)])\s+", "", part.strip()) for part in re.split(separator, text)))
    )


def _structure(text: str) -> Any:
    """JSON, or what pandas writes for a list or an object."""
    try:
        return composed(parse_json(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        if isinstance(value := literal(text), list | dict):
            return value
        raise

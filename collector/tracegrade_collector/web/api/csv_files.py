"""CSV as spreadsheets open it safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from fastapi.responses import StreamingResponse

from tracegrade_collector.web.api.records import json_bytes

BYTE_ORDER_MARK = "\ufeff".encode()
# Some spreadsheets read full-width signs as formulas too, and skip leading blanks.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
_AS_JSON = (bool, list, dict)


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def csv_file(name: str, rows: Iterable[Iterable[object]]) -> CsvResponse:
    return CsvResponse(iter([BYTE_ORDER_MARK + csv_bytes(rows)]), headers=saved_as(name))


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def csv_of_columns(columns: Iterable[Sequence[Any]]) -> bytes:
    """The bytes that `csv_bytes` gives for the same table, several times quicker. A column holds one kind of value."""
    lines = map(",".join, zip(*map(_column_texts, columns), strict=True))
    return "\r\n".join([*lines, ""]).encode(errors="replace")


def unguarded(cell: str) -> str:
    """The text of a cell that we wrote, without the mark that kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _cell(value: object) -> object:
    if isinstance(value, _AS_JSON):
        return json_bytes(value).decode()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _column_texts(values: Sequence[Any]) -> Iterable[str]:
    """Most columns have few distinct values, and each of those is spelled once."""
    known = next((value for value in values if value is not None), None)
    if isinstance(known, list | dict):
        spelled = list(map(orjson.dumps, values))
        return map(
            {each: "" if each == b"null" else _quoted(each.decode()) for each in set(spelled)}.__getitem__, spelled
        )
    if isinstance(known, str | bool):
        return map(
            {each: "" if each is None else _quoted(str(_cell(each))) for each in set(values)}.__getitem__, values
        )
    return _numbers(values)


def _numbers(values: Sequence[float | None]) -> list[str]:
    """JSON spells them as Python does, far quicker, except for the very small and the very large."""
    text = orjson.dumps(values).decode()[1:-1]
    cells = text.replace("null", "").split(",") if values else []
    if "e" in text or "0.0000" in text:
        return [repr(float(cell)) if "e" in cell or "0.0000" in cell else cell for cell in cells]
    return cells


def _quoted(text: str) -> str:
    needs_quotes = "," in text or '"' in text or "\n" in text or "\r" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text

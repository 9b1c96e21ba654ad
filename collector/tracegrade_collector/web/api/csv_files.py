"""CSV as spreadsheets open it safely."""

import csv
import io
import re
from collections.abc import Iterable

from fastapi.responses import StreamingResponse

from tracegrade_collector.web.api.records import json_bytes

BYTE_ORDER_MARK = "\ufeff".encode()
# Some spreadsheets read full-width signs as formulas too, and skip leading blanks.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")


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


def unguarded(cell: str) -> str:
    """The text of a cell that we wrote, without the mark that kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        return json_bytes(value).decode()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

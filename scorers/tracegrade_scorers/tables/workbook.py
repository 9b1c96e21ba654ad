"""The sheets of an .xlsx file, with each cell as the text that a person would take it for."""

import re
import warnings
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.tables.table import Row

MAX_UNPACKED_BYTES = 32 * 2**20
MAX_CELLS = 1_000_000
UNCALCULATED = "#UNCALCULATED!"  # a formula that was saved without its result, as scripts save them


class Sheet(NamedTuple):
    name: str
    hidden: bool
    rows: list[Row]  # those with something in them


def read_workbook(path: Path) -> list[Sheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TracegradeError(f"{path}: unpacked, it is larger than {MAX_UNPACKED_BYTES // 2**20} MiB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it drops
            values, formulas = (openpyxl.load_workbook(path, data_only=only) for only in (True, False))
    except TracegradeError:
        raise
    except OSError as error:
        raise TracegradeError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # a damaged part raises whatever its parser does
        cause = f"not a readable .xlsx file ({error}). If it has a password, save it without"
        raise TracegradeError(f"{path}: {cause}") from error
    return [
        Sheet(sheet.title, sheet.sheet_state != "visible", _rows(path, sheet, formulas[sheet.title]))
        for sheet in values.worksheets
    ]


def _rows(path: Path, sheet: Any, formulas: Any) -> list[Row]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        cause = f"spans more than {MAX_CELLS:,} cells. Delete its empty rows and columns, or save it as CSV"
        raise TracegradeError(f"{path}: sheet '{sheet.title}' {cause}")
    texts = [
        [
            UNCALCULATED if cell.value is None and cell.data_type == "n" and raw.data_type == "f" else _text(cell)
            for cell, raw in zip(cells, raws, strict=False)
        ]
        for cells, raws in zip(sheet.iter_rows(), formulas.iter_rows(), strict=False)
    ]
    for merged in sheet.merged_cells.ranges:  # a cell that spans several rows holds for each of them
        top = texts[merged.min_row - 1 : merged.min_row]
        for cells in texts[merged.min_row : merged.max_row]:
            cells[merged.min_col - 1] = top[0][merged.min_col - 1]
    return [Row(number, cells) for number, cells in enumerate(texts, 1) if any(map(str.strip, cells))]


def _text(cell: Any) -> str:
    """A spreadsheet turns 21%, 007 and 12.50 into numbers, and keeps how they were typed only as a format."""
    value, shown = cell.value, cell.number_format or ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, time):
        return value.isoformat("auto" if value.second else "minutes")
    if not isinstance(value, int | float):
        return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")
    if shown.endswith("%"):
        return f"{value * 100:.15g}%"
    if re.fullmatch("0+", shown) and value == int(value):
        return str(int(value)).zfill(len(shown))
    if (decimals := re.search(r"0\.(0+)", shown)) and round(value, len(decimals[1])) == value:
        return f"{value:.{len(decimals[1])}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"

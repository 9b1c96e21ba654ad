"""Dates, numbers and truth values, as a program writes them and as a spreadsheet saves them again.

A cell such as 01/02/2026 or 1,234 can be read in two ways, so each reader looks at its whole column first.
"""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

_TRUE = "true yes y 1 1.0 verdadero sí si wahr ja vrai oui vero verdadeiro sim waar sant sann sand prawda истина"
_FALSE = "false no n 0 0.0 falso falsch nein faux non não onwaar nee falskt usann falsk fałsz ложь"
TRUTH_VALUES = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

_SPREADSHEET_EPOCH = date(1899, 12, 30)
_TIME_OF_DAY = re.compile(r",?[ T]\d{1,2}:\d\d.*")
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?")
_WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}


class BadCell(ValueError):
    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(cause)
        self.cell = cell


def read_days(cells: Collection[str], month: str | None) -> dict[str, date]:
    """In UTC. Where day and month could be either way round, `month` decides, or else the shorter run of days."""
    readings, faults = [], []
    for day_first in (False, True):
        try:
            readings.append({cell: _day(cell, day_first) for cell in cells})
        except BadCell as fault:
            faults.append(fault)
    if not readings:
        raise faults[0]
    if readings[0] == readings[-1]:
        return readings[0]

    def fit(days: dict[str, date]) -> tuple[bool, timedelta]:
        return not any(f"{day:%Y-%m}" == month for day in days.values()), max(days.values()) - min(days.values())

    if fit(readings[0]) == fit(readings[1]):
        cell = next(cell for cell in cells if readings[0][cell] != readings[1][cell])
        raise BadCell(cell, "could have the day or the month first. Say which month it is with --month")
    return min(readings, key=fit)


def _day(cell: str, day_first: bool) -> date:
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{10}(?:[.,]0+)?|\d(?:[ ,.']\d{3}){3}", cell):
            return datetime.fromtimestamp(int(re.sub(r"\D", "", cell)[:10]), UTC).date()
        if re.fullmatch(r"[4-6]\d{4}(?:[.,]\d+)?", cell):
            return _SPREADSHEET_EPOCH + timedelta(int(cell[:5]))
        moment = datetime.fromisoformat(cell.upper().removesuffix(" UTC"))
        return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    text = _TIME_OF_DAY.sub("", cell)
    if parts := _THREE_NUMBERS.fullmatch(text):
        first, second, third = int(parts[1]), int(parts[3]), int(parts[4])
        with suppress(ValueError):
            if len(parts[1]) == 4:
                return date(first, second, third)
            year = third + 2000 * (third < 100)
            return date(year, second, first) if day_first or parts[2] == "." else date(year, first, second)
    for form in _WITH_MONTH_NAME:
        with suppress(ValueError):
            return datetime.strptime(" ".join(re.findall(r"\w+", text)), form).date()
    raise BadCell(cell, "is not a date")


def read_amounts(cells: Collection[str], usual_mark: str) -> dict[str, float]:
    """`usual_mark` is the decimal mark to assume if no cell shows which it is."""
    marks = (_decimal_mark(_bare(cell)) for cell in cells)
    mark = next(filter(None, marks), usual_mark)
    return {cell: _number(cell, mark) for cell in cells}


def read_counts(cells: Collection[str]) -> dict[str, float]:
    """A count is whole, so a mark before three digits separates thousands."""
    return {cell: _number(cell, _decimal_mark(_bare(cell)) or ("," if "." in cell else ".")) for cell in cells}


def _bare(cell: str) -> str:
    return re.sub(r"(?i)usd|us\$|[$\s'’()+]|^[-−]|[-−]$|(?<=\$)[-−]", "", cell)


def _decimal_mark(digits: str) -> str | None:
    """None if there is no mark, or if the only one could also separate thousands."""
    marks = re.findall("[.,]", digits)
    if not marks:
        return None
    if not _GROUPED[marks[-1]].fullmatch(digits):
        return str(marks[-1])
    return None if len(marks) == 1 else ".,".replace(marks[-1], "")


def _number(cell: str, mark: str) -> float:
    other = ".,".replace(mark, "")
    whole, _, fraction = _bare(cell).partition(mark)
    if other not in whole or _GROUPED[other].fullmatch(whole):
        text = whole.replace(other, "") + (f".{fraction}" if fraction else "")
        if re.fullmatch(r"(?i)(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?", text) and math.isfinite(float(text)):
            return -float(text) if re.search(r"^\D*[-−(]|[-−]$", cell) else float(text)
    raise BadCell(cell, "is not a number")

"""The entries of a file from another tool, whose fields are taken one by one so that the rest can be listed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.values import literal, parsed
from tracegrade_scorers.suite.spreadsheets import column_name, data_rows, read_tables
from tracegrade_scorers.tables.table import BadRow, IsHeader

Entry = dict[str, Any]


class Unusable(ValueError):
    """Why a record makes no case."""


@dataclass
class Record:
    place: str
    fields: Entry
    decimal_mark: str = "."
    entry: Entry = field(default_factory=dict)  # the case so far
    losses: list[str] = field(default_factory=list)  # beside the fields that are left

    def has(self, *names: str) -> bool:
        return any(locate(self.fields, name) for name in names)

    def take(self, *names: str) -> Any:
        return take(self.fields, *names)

    def put(self, key: str, value: Any) -> None:
        """What --map has set stays, and lists grow."""
        if is_empty(value):
            return
        if key not in self.entry:
            self.entry[key] = value
        elif isinstance(value, list) and isinstance(self.entry[key], list):
            self.entry[key] = self.entry[key] + value
        elif isinstance(value, dict) and isinstance(self.entry[key], dict):
            self.entry[key] = value | self.entry[key]
        elif value != self.entry[key]:
            self.losses.append(f"a second {key}")

    def left_over(self) -> Iterator[str]:
        for name, value in self.fields.items():
            if isinstance(value, dict):
                yield from (f"{name}.{inner}" for inner, held in value.items() if not is_empty(held))
            elif not is_empty(value):
                yield name


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def items_of(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [] if is_empty(value) else [value]


def structured(value: Any) -> Any:
    """The list or object that a cell spells, or else the cell."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        return next((each for each in (parsed(value), literal(value)) if isinstance(each, list | dict)), value)
    return value


def locate(members: Entry, path: str) -> tuple[Entry, str] | None:
    """The object that holds a field, and its key there. Dots lead into objects, and spelling does not matter."""
    for name in members:
        if name == path or (column_name(name) == column_name(path) != ""):
            return members, name
    head, _, rest = path.partition(".")
    if rest and (found := locate(members, head)) and isinstance(inner := structured(found[0][found[1]]), dict):
        found[0][found[1]] = inner
        return locate(inner, rest)
    return None


def take(members: Entry, *paths: str) -> Any:
    """Removes and returns the first of these fields that holds something."""
    for path in paths:
        if (found := locate(members, path)) and found[0][found[1]] not in (None, ""):
            return found[0].pop(found[1])
    return None


def table_records(path: Path, is_header: IsHeader) -> tuple[list[Record], list[str]]:
    """With the names of the sheets that were not read."""
    records = []
    try:
        tables, other_sheets = read_tables(path, is_header)
        for table in tables:
            titles = [title or f"column {place}" for place, title in enumerate(table.header, 1)]
            titles = [
                f"{title} {place + 1}" if title in titles[:place] else title for place, title in enumerate(titles)
            ]
            for line, cells in data_rows(table):
                records.append(Record(table.place(line), dict(zip(titles, cells, strict=True)), table.decimal_mark))
    except BadRow as fault:
        raise TracegradeError(f"{path}: line {fault.line}: {fault}") from None
    return records, other_sheets


def listed_records(entries: list[Any], prefix: str = "") -> list[Record]:
    return [
        Record(f"{prefix}entry {number}", entry if isinstance(entry, dict) else {"value": entry})
        for number, entry in enumerate(entries, 1)
    ]

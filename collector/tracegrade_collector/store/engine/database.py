"""What the rest of the collector knows of ClickHouse, and how values are written in its SQL."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import orjson

from tracegrade._shared.errors import TracegradeError

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\0": "\\0"})

DAY_MS = 86_400_000
SQL_STRING = r"'(?:[^'\\]|\\.)*'"
SQL_TOKEN = re.compile(rf"{SQL_STRING}|`(?:[^`\\]|\\.)*`|[\w$]+|\S", re.DOTALL)


class StoreError(TracegradeError):
    """`code` is ClickHouse's own, or None when it could not be reached."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Database(ABC):
    """Safe to share between threads. Every method raises StoreError."""

    @abstractmethod
    def execute(self, sql: str) -> bytes:
        """Run one statement and return its output."""

    @abstractmethod
    def insert(self, table: str, data: bytes, fmt: str, settings: Mapping[str, str] | None = None) -> None:
        """Returns once the rows are on disk."""

    def lines(self, sql: str) -> bytes:
        """Each row as a JSON array on a line of its own."""
        return self.execute(f"{sql} FORMAT JSONCompactEachRow")

    def rows(self, sql: str) -> list[list[Any]]:
        return _parsed(self.lines(sql))

    def column(self, sql: str) -> list[Any]:
        """The values of a query that selects one column."""
        return [value for (value,) in self.rows(sql)]

    def value(self, sql: str) -> Any:
        """The result of a query that gives exactly one row of one column."""
        (value,) = self.column(sql)
        return value

    def records(self, sql: str) -> list[dict[str, Any]]:
        return _parsed(self.execute(f"{sql} FORMAT JSONEachRow"))

    def insert_records(self, table: str, records: Iterable[Mapping[str, Any]]) -> None:
        self.insert_lines(table, map(orjson.dumps, records))

    def insert_lines(self, table: str, lines: Iterable[bytes], fmt: str = "JSONEachRow") -> None:
        """Each line is a row as JSON: by default, an object with a key for each column."""
        if data := b"\n".join(lines):
            self.insert(table, data, fmt)


def _parsed(lines: bytes) -> list[Any]:
    return list(map(orjson.loads, lines.splitlines()))


def literal(value: str | float) -> str:
    if isinstance(value, str):
        return "'" + value.encode(errors="replace").decode().translate(_ESCAPES) + "'"
    return repr(value)


def literals(values: Iterable[str | int]) -> str:
    """The right side of an IN."""
    return "[" + ",".join(map(literal, values)) + "]"


def instant(ms: int) -> str:
    # A constant time reaches the other shards as its seconds, which they can read only if there are nine or ten digits.
    number = f"toInt64({ms})" if 10**11 <= ms < 10**13 else f"materialize(toInt64({ms}))"
    return f"fromUnixTimestamp64Milli({number}, 'UTC')"


def time_text(ns: int) -> str:
    """As an inserted row gives a time."""
    seconds, fraction = divmod(ns, 10**9)
    return f"{_second_text(seconds)}.{fraction:09d}Z"


@lru_cache(maxsize=4096)
def _second_text(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))

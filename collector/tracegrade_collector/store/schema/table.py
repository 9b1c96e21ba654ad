"""A stored table. `Layout` gives the statements that create it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

FIRST_DAYS = {"spans": 30, "runs": 400}  # the retention of a new store


class Expiry(NamedTuple):
    """Rows go `margin` days after the spans or the runs that arrived at the time in `column`."""

    column: str
    kind: Literal["spans", "runs"]
    margin: int = 0

    def ttl(self, days: int) -> str:
        return f"TTL toDateTime({self.column}) + toIntervalDay({days + self.margin})"


@dataclass(frozen=True)
class Table:
    """Rows that replace each other must agree in `shard_by`; the default is the first column of `order`."""

    name: str
    columns: str
    order: str
    engine: str = "MergeTree"
    partition: str = "tuple()"
    granularity: int = 1024
    shard_by: str = ""
    expiry: Expiry | None = None
    wide_merges: bool = False  # fewer rewrites of each row, for more parts to read


def compressed(columns: str) -> str:
    """Column definitions given one a line, with ZSTD for each that names no codec."""
    lines = (line.strip() for line in columns.strip().splitlines())
    return ", ".join(
        line if "CODEC" in line or line.startswith("INDEX") else f"{line} CODEC(ZSTD(3))" for line in lines
    )

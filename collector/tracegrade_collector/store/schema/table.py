"""A stored table. `str()` gives its CREATE statement."""

from dataclasses import dataclass

# A reply means on disk. Compact parts keep that to a few files an insert.
_SETTINGS = """fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 134217728, old_parts_lifetime = 20"""


@dataclass(frozen=True)
class Table:
    name: str
    columns: str
    order: str
    engine: str = "MergeTree"
    partition: str = "tuple()"
    granularity: int = 1024

    def __str__(self) -> str:
        return f"""CREATE TABLE IF NOT EXISTS {self.name} ({self.columns}) ENGINE = {self.engine}
            PARTITION BY {self.partition} ORDER BY ({self.order})
            SETTINGS index_granularity = {self.granularity}, {_SETTINGS}"""


def compressed(columns: str) -> str:
    """Column definitions given one a line, with ZSTD for each that names no codec."""
    lines = (line.strip() for line in columns.strip().splitlines())
    return ", ".join(
        line if "CODEC" in line or line.startswith("INDEX") else f"{line} CODEC(ZSTD(1))" for line in lines
    )

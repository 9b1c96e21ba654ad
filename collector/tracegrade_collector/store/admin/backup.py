"""A store in pieces that fit in memory, for backup and restore."""

import math
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.database import Database, StoreError
from tracegrade_collector.store.migrations.runner import SCHEMA_VERSION
from tracegrade_collector.store.results.rows import not_yet_scored, stored_traces
from tracegrade_collector.store.schema.tables import ACCESS_TABLES, TABLES, Table
from tracegrade_collector.store.spans.arrivals import arrivals_between, look_up
from tracegrade_collector.store.state.checkpoints import load_checkpoint
from tracegrade_collector.store.state.values import load_state, save_state

PIECE_BYTES = 24 * 2**20
_STORE_ID = "store.id"
_LAST = ("arrivals", "log_rows", "span_rows")
# Results come first, so that a backup under load has the spans of every run in it.
COPIED = [*(name for name in TABLES if name not in (*_LAST, "handovers")), *_LAST]
# A number that grows with the table's key, so that a range of it is cheap to read.
_POSITIONS = {
    **dict.fromkeys(("span_rows", "log_rows"), "Slot"),
    **dict.fromkeys(
        ("run_rows", "task_rows", "search_rows"), "intDiv(toUnixTimestamp(toDateTime(first_arrived_at)), 60)"
    ),
}
# Restoring spans and log records counts them again.
_SELECTED = {"arrivals": "TraceId, ArrivedAt, HasRoot, Slots"}
_KEPT = {"state": f"NOT match(key, '^(scoring|in_place|rescore)[.]') AND key != '{_STORE_ID}'"}
Stamp = Annotated[int, Field(ge=0, lt=2**43)]


class Piece(BaseModel):
    """The rows from position `start` up to `end`, or one hashed `part` of them."""

    table: str
    start: NonNegativeInt = 0
    end: NonNegativeInt = 2**32
    part: NonNegativeInt = 0
    parts: PositiveInt = 1


class Manifest(BaseModel):
    schema_version: PositiveInt
    store: str
    taken_at: Stamp
    scored_until: Stamp
    oldest_span: Stamp | None  # by arrival
    oldest_run: Stamp | None


def plan_backup(database: Database, now_ms: int) -> tuple[Manifest, list[Piece]]:
    if (store := load_state(database, _STORE_ID)) is None:
        store = uuid.uuid4().hex
        with suppress(StoreError):  # a full disk must not prevent a backup, which then fits only an empty store
            save_state(database, _STORE_ID, store)
    oldest_span, oldest_run = (
        database.value(f"SELECT toUnixTimestamp64Milli(minOrNull({column})) FROM {table}")
        for table, column in (("span_rows", "ArrivedAt"), ("run_rows", "first_arrived_at"))
    )
    manifest = Manifest(
        schema_version=SCHEMA_VERSION,
        store=store,
        taken_at=now_ms,
        scored_until=load_checkpoint(database),
        oldest_span=oldest_span,
        oldest_run=oldest_run,
    )
    return manifest, [piece for name in COPIED for piece in _pieces(database, TABLES[name])]


def access_pieces(database: Database) -> list[Piece]:
    return [piece for table in ACCESS_TABLES.values() for piece in _pieces(database, table)]


def _pieces(database: Database, table: Table) -> Iterator[Piece]:
    """Their ranges leave no gap, so they also cover rows that are yet to come."""
    position = _POSITIONS.get(table.name, "toUInt8(0)")
    sizes = database.rows(f"SELECT {position} AS at, sum(byteSize(*)) FROM {table.name} GROUP BY at ORDER BY at")
    ranges: list[list[int]] = [[0, 0]]  # start and size
    for at, size in sizes:
        if ranges[-1][1] and ranges[-1][1] + size > PIECE_BYTES:
            ranges.append([at, 0])
        ranges[-1][1] += size
    for (start, size), (end, _) in zip(ranges, [*ranges[1:], [2**32, 0]], strict=True):
        parts = max(1, math.ceil(size / PIECE_BYTES))
        yield from (Piece(table=table.name, start=start, end=end, part=part, parts=parts) for part in range(parts))


def read_piece(database: Database, piece: Piece) -> bytes:
    table, position = (TABLES | ACCESS_TABLES)[piece.table], _POSITIONS.get(piece.table, "0")
    return database.execute(
        f"""SELECT {_SELECTED.get(table.name, "*")} FROM {table.name}
        WHERE {position} >= {piece.start} AND {position} < {piece.end} AND {_KEPT.get(table.name, 1)}
            AND cityHash64({table.order}) % {piece.parts} = {piece.part}
        SETTINGS max_threads = 1, max_block_size = 4096 FORMAT Native"""
    )


def begin_restore(database: Database, manifest: Manifest) -> None:
    """Two stores may hold one trace under two keys, and it would count twice. So they are never mixed."""
    if manifest.schema_version > SCHEMA_VERSION:
        raise TracegradeError("the backup is from a newer Tracegrade. Upgrade the collector")
    if load_state(database, _STORE_ID) != manifest.store:
        if database.rows("SELECT 1 FROM arrivals LIMIT 1"):
            raise TracegradeError("its store holds other traces. Restore into an empty one, or the backup's own")
        save_state(database, _STORE_ID, manifest.store)


def write_piece(database: Database, table: str, rows: bytes) -> None:
    # ClickHouse Cloud would otherwise drop a block that it has seen before, even one that was deleted since.
    database.insert(table, rows, "Native", {"insert_deduplication_token": uuid.uuid4().hex})


def unscored(database: Database, manifest: Manifest, now_ms: int) -> Iterator[list[str]]:
    """The restored traces that were still to be scored when the backup was taken."""
    after = manifest.scored_until
    while rows := arrivals_between(database, after, max(now_ms, manifest.taken_at), 10_000):
        arrived = look_up(database, {trace_id for trace_id, _ in rows})
        yield [trace.trace_id for trace in not_yet_scored(arrived, stored_traces(database, arrived))]
        _, after = rows[-1]


def left_out_of_their_tasks(database: Database) -> list[str]:
    """Turns that were deleted and have come back. Their task was graded without them, and is newer than its backup."""
    turns = "SELECT cityHash64(arrayJoin(trace_ids)) FROM task_rows FINAL WHERE outcome = 'run'"
    unlisted = f"session_id != '' AND cityHash64(trace_id) GLOBAL NOT IN ({turns})"
    return database.column(f"SELECT trace_id FROM runs WHERE {unlisted}")

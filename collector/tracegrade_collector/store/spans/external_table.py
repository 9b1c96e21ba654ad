"""Scoring a table that an OpenTelemetry Collector fills. It is read through views of ours, and never altered."""

import logging
import re
from collections.abc import Callable

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.connection import Engine
from tracegrade_collector.store.engine.database import Database, instant, literal
from tracegrade_collector.store.schema.tables import ATTRIBUTES, SPAN_BYTES
from tracegrade_collector.store.spans.arrivals import SERVER_VISIBILITY_MS, announce_again
from tracegrade_collector.store.state.values import load_state, save_state

logger = logging.getLogger(__name__)

_TABLE, _BACKFILLED = "in_place.table", "in_place.backfilled"
_BACKFILL_SPANS = 100_000
# Each column of `otel_traces`, and how theirs is read where it may be named differently.
_COLUMNS = {
    **dict.fromkeys(("Timestamp", "TraceId", "SpanId", "ParentSpanId", "TraceState", "SpanName"), "{}"),
    "SpanKind": "toLowCardinality(initcap(lower(replaceOne({}, 'SPAN_KIND_', ''))))",
    "ServiceName": "{}",
    "ResourceAttributes": f"CAST({{}} AS {ATTRIBUTES})",
    **dict.fromkeys(("ScopeName", "ScopeVersion"), "{}"),
    "SpanAttributes": f"CAST({{}} AS {ATTRIBUTES})",
    "Duration": "toUInt64(if(toInt64({0}) < 0, 0, {0}))",
    "StatusCode": "toLowCardinality(initcap(lower(replaceOne({}, 'STATUS_CODE_', ''))))",
    **dict.fromkeys(("StatusMessage", "Events.Timestamp", "Events.Name", "Events.Attributes"), "{}"),
    **dict.fromkeys(("Links.TraceId", "Links.SpanId", "Links.TraceState", "Links.Attributes"), "{}"),
}
_ARRIVALS = f"""SELECT TraceId, {{at}} AS ArrivedAt, max(ParentSpanId = '') AS HasRoot, count() AS Spans,
        sum({SPAN_BYTES}) AS Bytes, groupUniqArray(intDiv(toUnixTimestamp(toDateTime(Timestamp)), 10)) AS Slots,
        true AS InPlace
    FROM {{source}} WHERE TraceId != '' AND {{condition}} GROUP BY TraceId"""


def attached_table(database: Database) -> str | None:
    name: str | None = load_state(database, _TABLE)
    return name


def attach(engine: Engine, name: str) -> None:
    """Doing it again changes nothing. The store remembers the table."""
    attached = attached_table(engine)
    if attached == name:
        return
    if attached:
        raise TracegradeError(f"--otel-table: this store scores {attached} already, and can have only one such table")
    source = _checked(engine, name)
    theirs = ", ".join(f"{form.format(f'theirs.`{column}`')} AS `{column}`" for column, form in _COLUMNS.items())
    # Their insert's own time, rounded up: a stamp must not be earlier than the moment at which it was taken.
    arrivals = _ARRIVALS.format(at="any(toDateTime64(nowInBlock() + 1, 3, 'UTC'))", source=source, condition=1)
    on_cluster = engine.layout.on_cluster
    for statement in (
        f"CREATE OR REPLACE VIEW in_place_spans{on_cluster} AS SELECT {theirs} FROM {source} AS theirs",
        f"""CREATE OR REPLACE VIEW otel_traces{on_cluster} AS SELECT DISTINCT * FROM (
            SELECT * EXCEPT (RemoteParent, ArrivedAt, Slot) FROM span_rows FINAL
            UNION ALL SELECT * FROM in_place_spans)""",
        f"CREATE MATERIALIZED VIEW IF NOT EXISTS in_place_arrivals{on_cluster} TO arrivals AS {arrivals}",
    ):
        engine.execute(statement)
    save_state(engine, _TABLE, name)


def _checked(engine: Engine, name: str) -> str:
    if not (match := re.fullmatch(r"([\w-]+)\.([\w-]+)", name)) or match[1] == engine.name:
        raise TracegradeError("--otel-table: expected DATABASE.TABLE in another database, such as otel.otel_traces")
    place = f"database = {literal(match[1])} AND table = {literal(match[2])}"
    types = dict(map(tuple, engine.rows(f"SELECT name, type FROM system.columns WHERE {place}")))
    if not types:
        raise TracegradeError(f"--otel-table: the server has no table {name} that this user may read")
    if missing := [column for column in _COLUMNS if column not in types]:
        raise TracegradeError(f"--otel-table: {name} is not the ClickHouse exporter's table: it has no {missing[0]}")
    if not types["SpanAttributes"].startswith("Map("):
        raise TracegradeError(f"--otel-table: {name} keeps attributes as JSON; only the exporter's Map schema is read")
    if engine.layout.cluster and _misses_shards(engine, engine.layout.cluster, place):
        logger.warning(
            "--otel-table: %s is not a Distributed table, so spans that only other shards hold will not be scored", name
        )
    return f"`{match[1]}`.`{match[2]}`"


def _misses_shards(database: Database, cluster: str, place: str) -> bool:
    shards = database.value(f"SELECT uniq(shard_num) FROM system.clusters WHERE cluster = {literal(cluster)}")
    return shards > 1 and database.rows(f"SELECT engine FROM system.tables WHERE {place}") != [["Distributed"]]


class Backfill:
    """Announces the rows that were in the table before our view was, newest first."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._minutes: list[list[int]] | None = None  # (start, spans), oldest first
        self.stamp = 0

    def step(self) -> None:
        if self._minutes is None:
            if not attached_table(self._database):
                return
            self._minutes = self._plan()
        first, spans = len(self._minutes), 0
        while first and spans < _BACKFILL_SPANS:
            first -= 1
            spans += self._minutes[first][1]
        if spans:
            self._announce(self._minutes[first][0], self._minutes[-1][0] + 59)
            save_state(self._database, _BACKFILLED, self._minutes[first][0] if first else 0)
            del self._minutes[first:]

    def _plan(self) -> list[list[int]]:
        done = load_state(self._database, _BACKFILLED)
        if done == 0:
            return []
        minutes = self._database.rows(
            f"""SELECT intDiv(toUnixTimestamp(toDateTime(Timestamp)), 60) * 60 AS minute, count() FROM in_place_spans
            WHERE minute < {done or 2**32} GROUP BY minute ORDER BY minute"""
        )
        if not minutes:
            save_state(self._database, _BACKFILLED, 0)
        return minutes

    def _announce(self, first: int, last: int) -> None:
        stamp = self.stamp = int(self._clock() * 1000)
        condition = f"toDateTime(Timestamp) BETWEEN {first} AND {min(last, 2**32 - 1)}"
        rows = _ARRIVALS.format(at=instant(stamp), source="in_place_spans", condition=condition)
        self._database.execute(
            f"INSERT INTO arrivals (TraceId, ArrivedAt, HasRoot, Spans, Bytes, Slots, InPlace) {rows}"
        )
        while (now := int(self._clock() * 1000)) - self.stamp > SERVER_VISIBILITY_MS / 2:
            announce_again(self._database, stamp, now)
            self.stamp = now

"""When traces arrived, and where their rows are."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Self

from tracegrade_collector.store.engine.database import Database, instant, literals, time_text
from tracegrade_collector.store.schema.tables import SPAN_BYTES

SERVER_VISIBILITY_MS = 5000  # how long after its stamp another process's insert may become visible
_CHUNK_BYTES = 24 * 2**20
_RECOUNTED_BYTES = 2**20  # and more. No sensible limit on a trace is lower.
_RECORD_BYTES = 300  # besides its attributes


class Arrived(NamedTuple):
    """All arrivals of one trace. The counts include repeats, and so does the size, unless it is large."""

    trace_id: str
    stamps: list[int]  # ms, in order
    has_root: bool
    spans: int
    logs: int
    size: int
    slots: list[int]
    in_place: bool = False

    @classmethod
    def from_key(cls, trace_id: str, first_arrived: int) -> Self:
        """Enough to find the trace's row in `run_rows`, but not its spans."""
        return cls(trace_id, [first_arrived], True, 0, 0, 0, [])


def arrivals_between(database: Database, after: int, until: int, limit: int) -> list[list[Any]]:
    """(trace id, stamp) in order of arrival. One stamp's rows are never split, so there may be more than `limit`."""
    return database.rows(
        f"""SELECT TraceId, toUnixTimestamp64Milli(ArrivedAt) FROM arrivals
        WHERE ArrivedAt > {instant(after)} AND ArrivedAt <= {instant(until)}
        ORDER BY ArrivedAt LIMIT {limit} WITH TIES"""
    )


def arrivals_by_minute(database: Database, since: int, until: int) -> dict[int, int]:
    """How many there were in each minute, by the minute's first stamp."""
    rows = database.rows(
        f"""SELECT toUnixTimestamp(toStartOfMinute(ArrivedAt)) * 1000 AS minute, count() FROM arrivals
        WHERE ArrivedAt >= {instant(since)} AND ArrivedAt < {instant(until)} GROUP BY minute"""
    )
    return dict(map(tuple, rows))


def latest_stamp(database: Database) -> int:
    return int(database.value("SELECT toUnixTimestamp64Milli(max(ArrivedAt)) FROM arrivals"))


def announce(database: Database, trace_ids: Iterable[str], stamp: int) -> None:
    """Has them scored again, as if something of them had arrived."""
    at = time_text(stamp * 10**6)
    database.insert_records("arrivals", ({"TraceId": trace_id, "ArrivedAt": at} for trace_id in trace_ids))


def announce_again(database: Database, stamp: int, new_stamp: int) -> None:
    database.execute(
        f"""INSERT INTO arrivals (TraceId, ArrivedAt)
        SELECT TraceId, {instant(new_stamp)} FROM arrivals WHERE ArrivedAt = {instant(stamp)}"""
    )


def look_up(database: Database, trace_ids: Collection[str]) -> list[Arrived]:
    """In order of first arrival. Unknown ids are left out."""
    if not trace_ids:
        return []
    rows = database.rows(
        f"""SELECT TraceId, arraySort(groupUniqArray(toUnixTimestamp64Milli(ArrivedAt))) AS stamps, max(HasRoot),
            sum(Spans), sum(Logs), sum(Bytes) + {_RECORD_BYTES} * sum(Spans + Logs), groupUniqArrayArray(Slots),
            max(InPlace)
        FROM arrivals WHERE TraceId IN {literals(trace_ids)} GROUP BY TraceId ORDER BY stamps[1], TraceId"""
    )
    arrived = list(map(Arrived._make, rows))
    large = [one for one in arrived if one.size >= _RECOUNTED_BYTES and len(one.stamps) > 1 and not one.in_place]
    if repeated := _repeated_bytes(database, large):
        return [one._replace(size=one.size - repeated.get(one.trace_id, 0)) for one in arrived]
    return arrived


def _repeated_bytes(database: Database, traces: Collection[Arrived]) -> dict[str, int]:
    """What spans that were sent again have added. The ids tell whether any were, and only then are the spans read."""
    if not traces:
        return {}
    counted = database.rows(
        f"""SELECT TraceId, uniqExact(SpanId) FROM span_rows WHERE {rows_of(traces)} GROUP BY TraceId
        SETTINGS use_skip_indexes = 0"""
    )
    distinct, by_id = dict(map(tuple, counted)), {trace.trace_id: trace for trace in traces}
    resent = [by_id[trace_id] for trace_id, spans in distinct.items() if spans < by_id[trace_id].spans]
    if not resent:
        return {}
    rows = database.rows(
        f"""WITH once AS (
            SELECT TraceId, max({SPAN_BYTES}) + {_RECORD_BYTES} AS size FROM span_rows WHERE {rows_of(resent)}
            GROUP BY TraceId, SpanId)
        SELECT TraceId, sum(size) FROM (
            SELECT TraceId, toInt64(Bytes + {_RECORD_BYTES} * Spans) AS size FROM arrivals
            WHERE TraceId IN {literals(trace.trace_id for trace in resent)} AND Spans > 0
            UNION ALL SELECT TraceId, -toInt64(size) FROM once)
        GROUP BY TraceId SETTINGS use_skip_indexes = 0, max_block_size = 256"""
    )
    return dict(map(tuple, rows))


def in_chunks(traces: Iterable[Arrived]) -> Iterator[list[Arrived]]:
    """Groups that fit in memory."""
    chunk: list[Arrived] = []
    size = 0
    for trace in traces:
        if chunk and size + trace.size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(trace)
        size += trace.size
    if chunk:
        yield chunk


def rows_of(traces: Collection[Arrived]) -> str:
    """The condition that finds these traces in `span_rows` or `log_rows`."""
    slots = {slot for trace in traces for slot in trace.slots}
    first = min(trace.stamps[0] for trace in traces)
    ids = literals(trace.trace_id for trace in traces)
    return f"Slot IN {literals(slots)} AND ArrivedAt >= {instant(first)} AND TraceId IN {ids}"

"""Traces that one scoring shard passes to another, so that a conversation is only ever graded by one."""

import zlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from tracegrade_collector.common.settings import Shard
from tracegrade_collector.store.engine.database import Database, instant, time_text
from tracegrade_collector.store.spans.arrivals import SERVER_VISIBILITY_MS
from tracegrade_collector.store.spans.links import link_key


class Handover(NamedTuple):
    """It names a route and not a shard, so it still finds its owner after the number of shards has changed."""

    trace_id: str
    route: int
    forced: bool = False  # score it even if nothing new of it has arrived


def route_of(trace_id: str, session_id: str = "") -> int:
    return link_key(session_id) if session_id else zlib.crc32(trace_id.encode())


def hand_over(database: Database, handovers: Collection[Handover], clock: Callable[[], float]) -> None:
    while handovers:
        stamp = int(clock() * 1000)
        at = time_text(stamp * 10**6)
        rows = ({"TraceId": id, "Route": route, "Forced": forced, "ArrivedAt": at} for id, route, forced in handovers)
        database.insert_records("handovers", rows)
        if clock() * 1000 - stamp < SERVER_VISIBILITY_MS / 2:  # else the owner may have passed that stamp
            return


def share_between(database: Database, shard: Shard, after: int, until: int, limit: int) -> list[list[Any]]:
    """As `arrivals_between`, for one shard. A third value is None for an arrival, and `forced` for a handover."""
    window = f"ArrivedAt > {instant(after)} AND ArrivedAt <= {instant(until)}"
    ours = f"% {shard.of} = {shard.number}"
    return database.rows(
        f"""SELECT TraceId, toUnixTimestamp64Milli(ArrivedAt), forced FROM (
            SELECT TraceId, ArrivedAt, NULL AS forced FROM arrivals WHERE {window} AND CRC32(TraceId) {ours}
            UNION ALL SELECT TraceId, ArrivedAt, Forced FROM handovers WHERE {window} AND Route {ours}
        ) ORDER BY ArrivedAt LIMIT {limit} WITH TIES"""
    )


def handovers_after(database: Database, stamp: int) -> int:
    return int(database.value(f"SELECT uniq(TraceId) FROM handovers WHERE ArrivedAt > {instant(stamp)}"))

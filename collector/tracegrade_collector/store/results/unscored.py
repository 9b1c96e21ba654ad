"""Arrivals that no result accounts for."""

from tracegrade_collector.common.settings import Shard
from tracegrade_collector.store.engine.database import Database, instant

_USUAL_LENGTH_MS = 600_000  # of a trace's arrivals. One that took longer is named too, and then found to be scored.


def unscored_between(database: Database, shard: Shard, since: int, until: int) -> list[str]:
    """This shard's traces that arrived in that time, and have not been scored since."""
    return database.column(
        f"""SELECT id FROM (
            SELECT TraceId AS id, toUnixTimestamp64Milli(ArrivedAt) AS arrived, 0 AS scored FROM arrivals
            WHERE ArrivedAt >= {instant(since)} AND ArrivedAt < {instant(until)}
            UNION ALL
            SELECT trace_id, 0, toUnixTimestamp64Milli(last_arrived_at) FROM run_rows
            WHERE first_arrived_at >= {instant(max(0, since - _USUAL_LENGTH_MS))}
                AND first_arrived_at < {instant(until)} AND last_arrived_at >= {instant(since)})
        WHERE CRC32(id) % {shard.of} = {shard.number} GROUP BY id HAVING max(arrived) > max(scored)"""
    )

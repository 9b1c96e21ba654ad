"""What became of the traces that arrived lately."""

from dataclasses import dataclass

from tracegrade_collector.store.engine.database import Database, instant
from tracegrade_collector.store.queries.aggregates import select

_EXAMPLES = 5


@dataclass(frozen=True)
class Fate:
    """`name` is an outcome, or else `settling` or `waiting_for_root`. The examples are the latest traces' ids."""

    name: str
    traces: int
    examples: list[str]


def fates_since(database: Database, since_ms: int) -> list[Fate]:
    """Every trace that has had a span since then is counted once."""
    since = instant(since_ms)
    traces = f"""SELECT id, minIf(arrived, arrived > 0) AS earliest, max(root) AS has_root,
            argMax(result, newest) AS scored FROM (
            SELECT TraceId AS id, toUnixTimestamp64Milli(ArrivedAt) AS arrived, toUInt8(HasRoot) AS root, '' AS result,
                toUInt64(0) AS newest
            FROM arrivals WHERE ArrivedAt >= {since} AND Spans > 0
            UNION ALL
            SELECT trace_id, 0, 0, toString(outcome), toUInt64(revision) FROM run_rows WHERE last_arrived_at >= {since})
        GROUP BY id HAVING earliest > 0"""
    return select(
        database,
        Fate,
        f"""FROM ({traces}) GROUP BY _name ORDER BY _traces DESC, _name
        SETTINGS max_bytes_before_external_group_by = {2**28}""",
        name="multiIf(scored != '', scored, has_root, 'settling', 'waiting_for_root')",
        traces="count()",
        examples=f"groupArraySorted({_EXAMPLES})((-earliest, id)).2",
    )

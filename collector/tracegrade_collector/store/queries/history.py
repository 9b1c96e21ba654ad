"""Walks the scored traces in order of arrival."""

from tracegrade_collector.store.engine.database import Database, instant
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.results.rows import arrived_after

Position = tuple[int, str]  # first arrival and trace id


def _rows(where: RunFilter, arrived_by_ms: int) -> str:
    """Also the traces that are not runs: a new dialect may make them one. A replay stays a replay."""
    arrived = f"first_arrived_at <= {instant(arrived_by_ms)}"
    return f"run_rows FINAL WHERE outcome != 'replay' AND {where.condition()} AND {arrived}"


def count_history(database: Database, where: RunFilter, arrived_by_ms: int) -> int:
    return int(database.value(f"SELECT count() FROM {_rows(where, arrived_by_ms)}"))


def history_after(
    database: Database, where: RunFilter, arrived_by_ms: int, last: Position, limit: int
) -> list[Position]:
    rows = database.rows(
        f"""SELECT toUnixTimestamp64Milli(first_arrived_at), trace_id FROM {_rows(where, arrived_by_ms)}
        AND {arrived_after(*last)}
        ORDER BY first_arrived_at, trace_id LIMIT {limit}"""
    )
    return [(stamp, trace_id) for stamp, trace_id in rows]

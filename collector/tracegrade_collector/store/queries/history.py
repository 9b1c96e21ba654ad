"""Walks the scored traces in order of arrival."""

from tracegrade_collector.store.engine.database import Database, instant, literal
from tracegrade_collector.store.queries.runs import RunFilter

Position = tuple[int, str]  # first arrival and trace id


def _rows(where: RunFilter, arrived_by_ms: int) -> str:
    """Also the traces that are not runs: a new dialect may make them one."""
    return f"run_rows FINAL WHERE {where.condition()} AND first_arrived_at <= {instant(arrived_by_ms)}"


def count_history(database: Database, where: RunFilter, arrived_by_ms: int) -> int:
    return int(database.rows(f"SELECT count() FROM {_rows(where, arrived_by_ms)}")[0][0])


def history_after(
    database: Database, where: RunFilter, arrived_by_ms: int, last: Position, limit: int
) -> list[Position]:
    at = instant(last[0])
    rows = database.rows(
        f"""SELECT toUnixTimestamp64Milli(first_arrived_at), trace_id FROM {_rows(where, arrived_by_ms)}
        AND first_arrived_at >= {at} AND (first_arrived_at > {at} OR trace_id > {literal(last[1])})
        ORDER BY first_arrived_at, trace_id LIMIT {limit}"""
    )
    return [(stamp, trace_id) for stamp, trace_id in rows]

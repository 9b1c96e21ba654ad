"""Which traces the stored conversations hold."""

from collections.abc import Collection
from typing import NamedTuple

from tracegrade_collector.store.engine.database import Database, instant, literals


class TaskKey(NamedTuple):
    """The key of a row in `task_rows`."""

    first_arrived: int
    service: str
    session_id: str
    part: int
    split_tenant: str


def stored_tasks(database: Database, starts: Collection[tuple[int, str]]) -> dict[TaskKey, set[str]]:
    """The traces of every task that has one of these key times and session ids. It may give others too."""
    if not starts:
        return {}
    times = {time for time, _ in starts}
    rows = database.rows(
        f"""SELECT toUnixTimestamp64Milli(first_arrived_at), service, session_id, part, split_tenant, trace_ids
        FROM task_rows WHERE first_arrived_at BETWEEN {instant(min(times))} AND {instant(max(times))}
        AND toUnixTimestamp64Milli(first_arrived_at) IN {literals(times)}
        AND session_id IN {literals({session_id for _, session_id in starts})} ORDER BY revision"""
    )
    latest = {TaskKey(*key): set(trace_ids) for *key, trace_ids in rows}
    return {key: trace_ids for key, trace_ids in latest.items() if trace_ids}

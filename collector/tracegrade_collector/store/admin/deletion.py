"""Removes traces from every table. The files are rewritten, so the bytes leave the disk too."""

import time
from collections.abc import Collection, Iterator
from functools import partial

from tracegrade_collector.store.admin.mutations import delete_rows
from tracegrade_collector.store.engine.database import Database, literals
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import (
    ARRIVALS,
    LINKS,
    LOGS,
    REVIEWS,
    RUNS,
    TABLES,
    TASKS,
    VERDICTS,
    Table,
)
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.links import traces_of_responses
from tracegrade_collector.store.state.values import load_state, save_state

_LAST_ERASED = "scoring.last_erased"
_IDS_AT_ONCE = 20_000  # a replicated table keeps the statement in one Keeper node, of 1 MiB at most
_TASK_KEY = f"cityHash64({TASKS.order})"


def in_groups(trace_ids: Collection[str]) -> Iterator[list[str]]:
    ordered = sorted(trace_ids)
    return (ordered[start : start + _IDS_AT_ONCE] for start in range(0, len(ordered), _IDS_AT_ONCE))


def held(database: Database, trace_ids: Collection[str]) -> set[str]:
    """The traces for which anything is stored."""
    found: set[str] = set()
    for table, column in _id_columns().items():
        for group in in_groups(set(trace_ids) - found):
            ids = database.column(f"SELECT DISTINCT {column} FROM {table.name} WHERE {column} IN {literals(group)}")
            found.update(ids)
    return found


def last_erased(database: Database) -> int | None:
    """Changes with every erasure. A scorer that sees it change must call `erase_orphans` on what it has written."""
    moment: int | None = load_state(database, _LAST_ERASED)
    return moment


def note_erasure(database: Database) -> None:
    save_state(database, _LAST_ERASED, time.time_ns())


def erase(database: Database, layout: Layout, trace_ids: Collection[str]) -> set[str]:
    """Returns the turns that are left of their conversations, which are to be graded again.

    The rows that identify a trace's owner are deleted last, so an interrupted deletion can be repeated.
    """
    remove = partial(delete_rows, database, layout)
    columns = _id_columns()
    turns: set[str] = set()
    for group in in_groups(trace_ids):
        ids = literals(group)
        remove(ARRIVALS, f"TraceId IN {ids}")
        note_erasure(database)
        if responses := _judged_responses(database, group):
            remove(VERDICTS, f"trace_id = '' AND response_id IN {literals(responses)}")
            remove(LOGS, f"TraceId = '' AND LogAttributes['gen_ai.response.id'] IN {literals(responses)}")
        for table in (table for table in columns if table not in (ARRIVALS, LINKS, TASKS, RUNS)):
            remove(table, f"{columns[table]} IN {ids}")
        remove(REVIEWS, _with_turn(group))  # a note may quote any turn
        remove(LINKS, f"trace_id IN {ids}")
        # Every revision of a task's row is deleted, or an earlier one would reappear.
        tasks = database.rows(f"SELECT {_TASK_KEY}, trace_ids FROM task_rows WHERE {_with_turn(group)}")
        remove(TASKS, f"{_TASK_KEY} IN {literals({key for key, _ in tasks})}")
        turns.update(turn for _, members in tasks for turn in members)
        remove(RUNS, f"trace_id IN {ids}")
    return turns.difference(trace_ids)


def erase_orphans(database: Database, layout: Layout, written: Collection[str]) -> set[str]:
    """As `erase`, for those of these traces, and their tasks' other turns, that were erased while they were scored."""
    turns = database.column(f"SELECT DISTINCT arrayJoin(trace_ids) FROM task_rows FINAL WHERE {_with_turn(written)}")
    suspects = {*written, *turns}
    return erase(database, layout, suspects - {trace.trace_id for trace in look_up(database, suspects)})


def _with_turn(trace_ids: Collection[str]) -> str:
    return f"arrayExists(turn -> turn IN {literals(trace_ids)}, trace_ids)"


def _id_columns() -> dict[Table, str]:
    return {table: table.trace_column for table in TABLES.values() if table.trace_column}


def _judged_responses(database: Database, trace_ids: Collection[str]) -> list[str]:
    """The model calls of these traces that a verdict names by response id alone."""
    rows = database.rows("SELECT DISTINCT response_id FROM verdict_rows WHERE trace_id = '' AND response_id != ''")
    ours = set(trace_ids)
    return [
        response
        for start in range(0, len(rows), 1000)
        for response, trace_id in traces_of_responses(database, [row[0] for row in rows[start : start + 1000]]).items()
        if trace_id in ours
    ]

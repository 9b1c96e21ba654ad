"""Scores that come after their row: the row holds a pending score with a ticket, which the result then replaces."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_collector.store.results.columns import ScoreRow
from tracegrade_collector.store.results.revising import REVISING, latest_revisions
from tracegrade_collector.store.results.rows import run_rows_of, score_values
from tracegrade_collector.store.schema.tables import TASKS
from tracegrade_collector.store.spans.arrivals import look_up

PENDING = "pending"


class LateScore(NamedTuple):
    ticket: str  # the pending score's reason
    trace_id: str
    session_id: str  # only for the score of a conversation
    row: ScoreRow


def settle_scores(database: Database, late: Sequence[LateScore]) -> set[str]:
    """Returns the tickets that were found. The rows of the others are not written yet, or were replaced."""
    settled: set[str] = set()
    if arrived := look_up(database, {score.trace_id for score in late if not score.session_id}):
        with REVISING:
            settled |= _settle(database, "run_rows", run_rows_of(arrived), "trace_id", late)
    if sessions := {score.session_id for score in late if score.session_id}:
        settled |= _settle(database, "task_rows", f"session_id IN {literals(sessions)}", TASKS.order, late)
    return settled


def _settle(database: Database, table: str, condition: str, key: str, late: Sequence[LateScore]) -> set[str]:
    latest = latest_revisions(table, condition, key)
    reasons = database.column(f"SELECT s.reason FROM {latest} ARRAY JOIN score_list AS s WHERE s.status = '{PENDING}'")
    waiting = set(reasons)
    due = [score for score in late if score.ticket in waiting]
    if due:
        results = ",".join("(" + ",".join(map(_spelt, score_values(score.row))) + ")" for score in due)
        database.execute(
            f"""INSERT INTO {table}
            WITH {literals(score.ticket for score in due)} AS tickets, [{results}] AS results
            SELECT * REPLACE (revision + 1 AS revision, arrayMap(
                s -> if(has(tickets, ifNull(s.reason, '')), results[indexOf(tickets, ifNull(s.reason, ''))], s),
                score_list) AS score_list)
            FROM (SELECT * FROM {latest} WHERE arrayExists(s -> has(tickets, ifNull(s.reason, '')), score_list))
            SETTINGS max_block_size = 64"""
        )
    return {score.ticket for score in due}


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return literal(value) if isinstance(value, str | float) else "NULL"


def traces_left_pending(database: Database, before_ns: int, limit: int) -> Collection[str]:
    """Those with a score that has waited since before then. For a conversation, its first trace."""
    stale = f"FINAL WHERE revision < {before_ns} AND has(score_list.status, '{PENDING}') LIMIT {limit}"
    return {
        trace_id
        for table in ("run_rows", "task_rows")
        for trace_id in database.column(f"SELECT trace_id FROM {table} {stale}")
    }

"""What the checks and the reviewers said about the tasks that match a filter."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tracegrade_collector.store.engine.database import Database, literal
from tracegrade_collector.store.queries.aggregates import count_if, metric_sql
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.sample import DRAWN, chances, since_of, task_groups
from tracegrade_collector.store.reviews.verdicts import MAJORITIES
from tracegrade_scorers.model.signal import SIGNALS
from tracegrade_scorers.statistics.failure_rate import TaskGroup


class ReviewedTask(NamedTuple):
    trace_id: str
    trace_ids: list[str]
    failed: bool
    weight: float | None  # how many tasks it stands for; None unless a queue drew it
    signals: Sequence[str] = ()
    unchecked_signals: Sequence[str] = ()


class TaskFacts(NamedTuple):
    cost_per_task: float | None
    unpriced_share: float | None
    error_rate: float | None


class ScoreTotals(NamedTuple):
    """Of one version of one score. A task is flagged if it, or any of its turns, failed."""

    name: str
    version: str
    outside: bool
    tasks: float
    flagged: float
    verdicts: list[tuple[str, bool]]  # of the reviewed tasks: the trace id, and whether it was flagged


def groups_by_version(database: Database, where: RunFilter) -> dict[str, list[TaskGroup]]:
    found = defaultdict(list)
    for version, *group in database.rows(task_groups(where.task_condition(), since_of(where), "version")):
        found[version].append(TaskGroup(*group))
    return found


def task_facts(database: Database, where: RunFilter) -> dict[str | None, TaskFacts]:
    """By version, the newest first. None is all of them."""
    figures = ", ".join(map(metric_sql, ("cost_per_task", "unpriced_task_share", "task_error_rate")))
    rows = database.rows(
        f"""SELECT part, {figures}
        FROM (SELECT *, [toString(version)] AS part FROM tasks WHERE {where.task_condition()})
        GROUP BY part WITH ROLLUP HAVING count() > 0 ORDER BY min(started_at) DESC, part"""
    )
    return {part[0] if part else None: TaskFacts(*facts) for part, *facts in rows}


def reviewed_tasks(database: Database, where: RunFilter) -> list[ReviewedTask]:
    rows = database.rows(
        f"""SELECT matching.trace_id, trace_ids, failed, if(drawn AND chance > 0, weight / chance, NULL), signals,
            unchecked_signals
        FROM (SELECT trace_id, trace_ids, weight, signals, unchecked_signals, trace_id IN ({DRAWN}) AS drawn
            FROM tasks WHERE {where.task_condition()} AND trace_id IN (SELECT trace_id FROM review_rows)) AS matching
        JOIN ({MAJORITIES}) AS majorities ON matching.trace_id = majorities.trace_id
        LEFT JOIN ({chances(f"{since_of(where)} AND trace_id IN (SELECT trace_id FROM review_rows)")}) AS drawable
            ON matching.trace_id = drawable.trace_id
        ORDER BY 1"""
    )
    return [ReviewedTask(*row) for row in rows]


def score_totals(database: Database, where: RunFilter) -> list[ScoreTotals]:
    """Each score's newest version comes first."""
    rows = database.rows(
        f"""SELECT name, scorer_version, toBool(max(outside)), sum(weight), sumIf(weight, flagged),
            groupArrayIf([task, if(flagged, '1', '')], task IN (SELECT trace_id FROM review_rows))
        FROM (SELECT name, scorer_version, task, any(task_weight) AS weight, max(NOT assumeNotNull(passed)) AS flagged,
                max(source != 'scorer') AS outside, max(scored_at) AS latest
            FROM (SELECT trace_id, toString(name) AS name, toString(scorer_version) AS scorer_version, passed, source,
                scored_at FROM scores WHERE passed IS NOT NULL AND {since_of(where)}) AS given
            JOIN (SELECT trace_id AS task, weight AS task_weight, arrayJoin(trace_ids) AS turn FROM tasks
                WHERE {where.task_condition()}) AS turns ON given.trace_id = turns.turn
            GROUP BY name, scorer_version, task)
        GROUP BY name, scorer_version ORDER BY name, max(latest) DESC LIMIT 1000"""
    )
    return [ScoreTotals._make([*row, [(task, bool(flagged)) for task, flagged in verdicts]]) for *row, verdicts in rows]


def signal_totals(database: Database, where: RunFilter) -> dict[str, tuple[float, float]]:
    """For each signal, how many tasks could be checked for it, and how many have it."""
    counts = (
        f"({count_if(f'NOT has(unchecked_signals, {name})')}, {count_if(f'has(signals, {name})')})"
        for name in map(literal, SIGNALS)
    )
    [totals] = database.rows(f"SELECT {', '.join(counts)} FROM tasks WHERE {where.task_condition()}")
    return dict(zip(SIGNALS, map(tuple, totals), strict=True))

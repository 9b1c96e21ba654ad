"""Random draws of tasks for review."""

import secrets
from collections.abc import Collection
from typing import Annotated, cast

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.database import Database, instant, literal, literals, time_text
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.sample import DRAWN, ITEMS, is_flagged, since_of
from tracegrade_collector.store.reviews.verdicts import tasks_with
from tracegrade_scorers.statistics.sampling import draw_times, flagged_boost

MOST_TASKS = 2_000_000  # a queue keeps a row for each task that it could have drawn
_SKIPPED = "named AND NOT answered AND trace_id IN (SELECT trace_id FROM reviews)"


class NothingToDraw(TracegradeError):
    pass


class QueueItem(TypedDict):
    trace_id: Annotated[str, Field(description="Of the task's first run")]
    done: Annotated[bool, Field(description="Somebody has answered or skipped it for this queue")]
    reviewers: Annotated[list[str], Field(description="All who have answered or skipped the task")]


class Queue(TypedDict):
    id: str
    since: Annotated[str, Field(description="When the earliest task that it could have drawn began")]
    items: list[QueueItem]


class QueueSummary(TypedDict):
    id: str
    drawn_at: str
    size: int
    reviewed: int
    skipped: int
    services: list[str]


def draw_queue(database: Database, where: RunFilter, size: int, now_ms: int) -> str:
    """Returns its id. Tasks that an earlier queue has had reviewed are not drawn again."""
    queue = secrets.token_hex(6)
    matching = f"""SELECT trace_id, started_at, weight, {is_flagged(since_of(where))} AS flagged
        FROM tasks WHERE {where.task_condition()}"""
    [[stored, left, flagged, clear]] = database.rows(
        f"""SELECT count(), countIf(trace_id NOT IN ({DRAWN})), sumIf(weight, flagged), sumIf(weight, NOT flagged)
        FROM ({matching})"""
    )
    if not left:
        raise NothingToDraw("every task that matches has been reviewed" if stored else "no task matches")
    if stored > MOST_TASKS:
        raise NothingToDraw(f"{stored:,} tasks match, and a queue draws from {MOST_TASKS:,} at most. Narrow the period")
    database.execute(
        f"""INSERT INTO queue_frames (queue, trace_id, started_at, size, drawn_at)
        SELECT {literal(queue)}, trace_id, started_at, weight * if(flagged, {flagged_boost(flagged, clear)}, 1),
            {instant(now_ms)} FROM ({matching})"""
    )
    pool = f"FROM queue_frames FINAL WHERE queue = {literal(queue)} AND trace_id NOT IN ({DRAWN})"
    wait = f"-log((sipHash64({literal(queue)}, trace_id) + 0.5) / pow(2, 64)) / size"
    drawn = database.column(f"SELECT trace_id {pool} ORDER BY {wait} LIMIT {size}")
    times = draw_times(dict(map(tuple, database.rows(f"SELECT size, count() {pool} GROUP BY size"))), len(drawn))
    tasks, shared = tasks_with(database, drawn), {"queue": queue, "drawn_at": time_text(now_ms * 10**6)}
    items = (
        {"position": position, "trace_id": id, "draw_time": time, "service": task.service, "tenant": task.tenant}
        for position, (id, time) in enumerate(zip(drawn, times, strict=False), 1)
        if (task := tasks.get(id))
    )
    database.insert_records("queue_items", (item | shared for item in items))
    return queue


def get_queue(database: Database, queue: str) -> Queue | None:
    items = database.records(
        f"""SELECT trace_id, toBool(counted OR ({_SKIPPED})) AS done, reviewers
        FROM (SELECT * EXCEPT done FROM ({ITEMS}) WHERE queue = {literal(queue)}) AS items
        LEFT JOIN (SELECT trace_id, arraySort(groupArray(reviewer)) AS reviewers FROM reviews GROUP BY trace_id)
            AS answers USING trace_id ORDER BY position"""
    )
    since = database.value(
        f"SELECT toDateTime(min(started_at), 'UTC') FROM queue_frames WHERE queue = {literal(queue)}"
    )
    return {"id": queue, "since": since, "items": cast(list[QueueItem], items)} if items else None


def list_queues(database: Database, limit: int) -> list[QueueSummary]:
    """Newest first."""
    rows = database.records(
        f"""SELECT queue AS id, max(drawn_at) AS drawn_at, count() AS size, countIf(counted) AS reviewed,
            countIf({_SKIPPED}) AS skipped,
            arraySort(groupUniqArrayIf(10)(toString(service), service != '')) AS services
        FROM ({ITEMS}) GROUP BY queue ORDER BY drawn_at DESC, id LIMIT {limit}"""
    )
    return cast(list[QueueSummary], rows)


def drawn_by(database: Database, queues: Collection[str]) -> set[tuple[str, str]]:
    """Pairs of a queue and a task in it."""
    return set(map(tuple, database.rows(f"SELECT queue, trace_id FROM queue_items WHERE queue IN {literals(queues)}")))


def is_wider(whole: Database, narrowed: Database, queue: str) -> bool:
    """Whether it has tasks that the narrowed store lacks."""
    size = f"SELECT count() FROM queue_items FINAL WHERE queue = {literal(queue)}"
    return bool(whole.value(size) > narrowed.value(size))

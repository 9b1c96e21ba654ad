"""People's verdicts on tasks."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, NamedTuple, cast

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_collector.store.engine.database import Database, literals, time_text
from tracegrade_collector.store.queries.runs import RunFilter

# Where reviewers are split evenly, the task has not been shown to be a success.
_FAILED = "toBool(2 * countIf(NOT passed) >= count())"
MAJORITIES = f"SELECT trace_id, toNullable({_FAILED}) AS failed FROM reviews WHERE passed IS NOT NULL GROUP BY trace_id"


class Task(NamedTuple):
    trace_id: str
    trace_ids: list[str]
    service: str
    tenant: str


class NewReview(NamedTuple):
    task: Task
    reviewer: str
    passed: bool | None = None
    note: str = ""
    queue: str = ""
    withdrawn: bool = False


class Review(TypedDict):
    trace_id: Annotated[str, Field(description="Of the task's first run")]
    reviewer: str
    passed: Annotated[bool | None, Field(description="Null if the reviewer skipped the task")]
    note: str | None
    queue: str | None
    reviewed_at: str
    service: str | None
    tenant: str | None


def tasks_with(database: Database, trace_ids: Collection[str]) -> dict[str, Task]:
    """By trace id, the scored task that it is a run of."""
    ids = literals(trace_ids)
    runs = database.rows(f"SELECT trace_id, session_id, service, tenant FROM runs WHERE trace_id IN {ids}")
    found = {id: Task(id, [id], service, tenant) for id, session_id, service, tenant in runs if not session_id}
    if sessions := {session_id for _, session_id, _, _ in runs if session_id}:
        for row in database.rows(
            f"""SELECT {", ".join(Task._fields)} FROM task_rows FINAL
            WHERE outcome = 'run' AND session_id IN {literals(sessions)} AND hasAny(trace_ids, {ids})"""
        ):
            found |= dict.fromkeys(row[1], Task(*row))
    return found


def add_reviews(database: Database, reviews: Sequence[NewReview], now_ns: int) -> None:
    """They count in this order, and after all earlier ones, even if another collector's clock is ahead."""
    ids = literals({review.task.trace_id for review in reviews})
    last = database.value(f"SELECT toUnixTimestamp64Nano(max(reviewed_at)) FROM review_rows WHERE trace_id IN {ids}")
    rows = (
        {**task._asdict(), **dict(zip(NewReview._fields[1:], given, strict=True)), "reviewed_at": time_text(at)}
        for at, (task, *given) in enumerate(reviews, max(now_ns, last + 1))
    )
    database.insert_records("review_rows", rows)


def list_reviews(database: Database, where: RunFilter, trace_id: str | None = None) -> list[Review]:
    """Each reviewer's latest, oldest first. With `trace_id`, only those of the task that has this run."""
    conditions = [f"hasAny(trace_ids, {literals([trace_id])})"] if trace_id else []
    if where.condition() != "1":
        conditions.append(f"trace_id IN (SELECT trace_id FROM tasks WHERE {where.task_condition()})")
    rows = database.records(
        f"""SELECT {", ".join(Review.__annotations__)} FROM reviews
        WHERE {" AND ".join(conditions) or 1} ORDER BY reviewed_at, trace_id"""
    )
    return [cast(Review, {key: None if value == "" else value for key, value in row.items()}) for row in rows]


def verdicts_of_runs(database: Database, trace_ids: Iterable[str]) -> dict[str, bool]:
    """By trace id, whether the task that it is a run of passed its reviews."""
    rows = database.rows(
        f"""SELECT turn, {_FAILED} FROM reviews ARRAY JOIN trace_ids AS turn
        WHERE passed IS NOT NULL AND turn IN {literals(trace_ids)} GROUP BY turn"""
    )
    return {trace_id: not failed for trace_id, failed in rows}

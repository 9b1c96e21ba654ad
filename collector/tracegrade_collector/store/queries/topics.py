"""The tasks from which topics are found."""

from collections.abc import Collection
from typing import NamedTuple

from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.sample import since_of, task_groups
from tracegrade_scorers.statistics.failure_rate import TaskGroup

_REVIEWED = "toBool(trace_id IN (SELECT trace_id FROM review_rows))"


class SampledTask(NamedTuple):
    trace_id: str
    trace_ids: list[str]
    input: str | None
    ok: bool | None
    cost: float | None
    signals: list[str]
    weight: float  # how many tasks it stands for under the collector's sampling
    scale: float  # how many stored tasks it stands for in this sample

    @property
    def stands_for(self) -> float:
        return self.weight * self.scale


_COLUMNS = "trace_id, trace_ids, input, ok, cost_total, signals, weight"


def sample_tasks(database: Database, where: RunFilter, most: int) -> list[SampledTask]:
    """The same tasks every time. The reviewed ones are sampled apart from the rest, so that their reviews are kept."""
    sample = []
    totals = database.rows(
        f"SELECT {_REVIEWED}, sum(weight), count() FROM tasks WHERE {where.task_condition()} GROUP BY 1"
    )
    for reviewed, total, stored in sorted(totals):
        rows = database.rows(
            f"""SELECT {_COLUMNS} FROM tasks WHERE {where.task_condition()} AND {_REVIEWED} = {int(reviewed)}
            ORDER BY cityHash64(trace_id), trace_id LIMIT {most}"""
        )
        scale = total / sum(row[-1] for row in rows) if rows and stored > most else 1.0
        sample += [SampledTask._make([*row, scale]) for row in rows]
    return sample


def task_of_run(database: Database, trace_id: str) -> SampledTask | None:
    rows = database.rows(f"SELECT {_COLUMNS}, 1 FROM tasks WHERE has(trace_ids, {literal(trace_id)}) LIMIT 1")
    return SampledTask._make(rows[0]) if rows else None


def inputs_of(database: Database, where: RunFilter, trace_ids: Collection[str]) -> dict[str, str | None]:
    if not trace_ids:
        return {}
    query = f"SELECT trace_id, input FROM runs WHERE {since_of(where)} AND trace_id IN {literals(trace_ids)}"
    return dict(map(tuple, database.rows(query)))


def matching_tasks(database: Database, where: RunFilter, trace_ids: Collection[str]) -> dict[str, TaskGroup]:
    """By trace id, those of these tasks that match, each as the estimate of the failure rate sees it."""
    if not trace_ids:
        return {}
    query = task_groups(f"{where.task_condition()} AND trace_id IN {literals(trace_ids)}", since_of(where), "trace_id")
    return {trace_id: TaskGroup(*group) for trace_id, *group in database.rows(query)}

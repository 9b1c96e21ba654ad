"""Weighted figures of a time window. Sums go by runs. A task counts once, where its first turn is."""

from dataclasses import dataclass

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.aggregates import COUNT, count_if, mean, metric_sql, select, total
from tracegrade_collector.store.queries.runs import RunFilter

WHOLE = -1  # the key of the whole window among its buckets


@dataclass(frozen=True)
class RunFigures:
    bucket: int
    runs: float
    failed: float
    error_rate: float | None
    tool_error_rate: float | None
    p50_ms: float | None
    p95_ms: float | None
    sampled: bool
    retries: float
    cost: float | None
    waste: float | None
    waste_share: float | None
    unpriced_call_share: float | None


@dataclass(frozen=True)
class TaskFigures:
    bucket: int
    tasks: float
    task_error_rate: float | None
    task_tool_error_rate: float | None
    retries_per_task: float | None
    looping: float
    cost_per_task: float | None
    unpriced_share: float | None


@dataclass(frozen=True)
class CommonPath:
    path: list[str]
    runs: float
    error_rate: float | None
    failure_rate: float | None  # the released name of `error_rate`
    cost_per_run: float | None
    unpriced_share: float


def _by_bucket(view: str, where: RunFilter, bucket_ms: int) -> tuple[str, str]:
    """The source, and the start of a bucket. The rollup leaves the number at 0 in the row of the whole window."""
    number = f"intDiv(toUnixTimestamp64Milli(started_at), {bucket_ms}) + 1"
    condition = where.task_condition() if view == "tasks" else where.condition()
    rows = f"SELECT *, {number} AS number FROM {view} WHERE {condition}"
    start = f"if(number = 0, {WHOLE}, (number - 1) * {bucket_ms})"
    return f"FROM ({rows}) GROUP BY number WITH ROLLUP HAVING count() > 0", start


def runs_over_time(database: Database, where: RunFilter, bucket_ms: int) -> list[RunFigures]:
    source, start = _by_bucket("runs", where, bucket_ms)
    return select(
        database,
        RunFigures,
        source,
        bucket=start,
        runs=COUNT,
        failed=count_if("NOT ok"),
        error_rate=metric_sql("error_rate"),
        tool_error_rate=metric_sql("tool_error_rate"),
        p50_ms=metric_sql("p50_run_duration_ms"),
        p95_ms=metric_sql("p95_run_duration_ms"),
        sampled="toBool(max(weight) > 1)",
        retries=total("retries_in_task"),
        cost=metric_sql("spend"),
        waste=metric_sql("waste"),
        waste_share=metric_sql("waste_share"),
        unpriced_call_share=metric_sql("unpriced_call_share"),
    )


def tasks_over_time(database: Database, where: RunFilter, bucket_ms: int) -> list[TaskFigures]:
    source, start = _by_bucket("tasks", where, bucket_ms)
    return select(
        database,
        TaskFigures,
        source,
        bucket=start,
        tasks=COUNT,
        task_error_rate=metric_sql("task_error_rate"),
        task_tool_error_rate=metric_sql("task_tool_error_rate"),
        retries_per_task=metric_sql("retries_per_task"),
        looping=count_if("loops > 0"),
        cost_per_task=metric_sql("cost_per_task"),
        unpriced_share=metric_sql("unpriced_task_share"),
    )


def common_paths(database: Database, where: RunFilter, limit: int) -> list[CommonPath]:
    return select(
        database,
        CommonPath,
        f"FROM runs WHERE {where.condition()} GROUP BY path ORDER BY _runs DESC, length(path), path LIMIT {limit}",
        path="path",
        runs=COUNT,
        error_rate=metric_sql("error_rate"),
        failure_rate="_error_rate",
        cost_per_run=metric_sql("cost_per_run"),
        unpriced_share=mean("cost_total IS NULL"),
    )

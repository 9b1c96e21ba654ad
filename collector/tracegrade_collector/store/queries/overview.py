"""Weighted figures of a time window. Money is summed over tasks, because waste crosses a conversation's turns."""

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.results.rows import Row

WHOLE = -1  # the key of the whole window among its buckets

_FAILURE_RATE = "sumIf(weight, NOT ok) / nullIf(sumIf(weight, ok IS NOT NULL), 0) AS failure_rate"
_UNPRICED = "sumIf(weight, cost_total IS NULL) / sum(weight) AS unpriced_share"
_MEAN_COST = "sum(weight * cost_total) / nullIf(sumIf(weight, cost_total IS NOT NULL), 0)"
_PERCENTILE = "quantileTDigestWeighted({})(duration_ms, toUInt64(round(weight * 100)))"
_FIGURES = {
    "runs": f"""sum(weight) AS runs, ifNull(sumIf(weight, NOT ok), 0) AS failed, {_FAILURE_RATE},
        {_PERCENTILE.format(0.5)} AS p50_ms, {_PERCENTILE.format(0.95)} AS p95_ms, max(weight) > 1 AS sampled,
        sum(weight * failed_tool_calls) / nullIf(sum(weight * tool_calls), 0) AS tool_failure_rate""",
    "tasks": f"""sum(weight) AS tasks, sum(weight * retries) AS retry_count, sumIf(weight, loops > 0) AS looping,
        sum(if(cost_total IS NULL AND cost_priced = 0, NULL, weight * cost_priced)) AS cost,
        sum(weight * cost_waste) AS waste, waste / nullIf(sum(weight * cost_total), 0) AS waste_share,
        {_MEAN_COST} AS cost_per_task, {_UNPRICED}""",
}


def figures_over_time(database: Database, where: RunFilter, bucket_ms: int) -> dict[int, Row]:
    """By the start of each bucket that has a run, and `WHOLE`."""
    found: dict[int, Row] = {}
    for view, figures in _FIGURES.items():
        for row in database.records(
            f"""SELECT intDiv(toUnixTimestamp64Milli(started_at), {bucket_ms}) + 1 AS bucket, {figures}
            FROM {view} WHERE {where.condition()} GROUP BY bucket WITH ROLLUP HAVING count() > 0"""
        ):
            bucket = row.pop("bucket")
            found.setdefault((bucket - 1) * bucket_ms if bucket else WHOLE, {}).update(row)
    return found


def common_paths(database: Database, where: RunFilter, limit: int) -> list[Row]:
    return database.records(
        f"""SELECT path, sum(weight) AS runs, {_FAILURE_RATE}, {_MEAN_COST} AS cost_per_run, {_UNPRICED}
        FROM runs WHERE {where.condition()} GROUP BY path ORDER BY runs DESC, length(path), path LIMIT {limit}"""
    )

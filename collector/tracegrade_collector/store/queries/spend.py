"""Weighted spend and waste. Tasks are summed, not runs, because most waste in a conversation crosses turns."""

from typing import Literal

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.results.rows import Row

Dimension = Literal["service", "agent", "version", "environment", "tenant", "user", "model", "tool", "day"]

# A task with no model call on record has an unknown cost too, and counts as one unpriced call.
_OF_TASKS = """sum(weight) AS tasks, sum(weight * llm_calls) AS calls,
    if(countIf(cost_total IS NOT NULL OR cost_priced > 0) > 0, sum(weight * cost_priced), NULL) AS spend,
    sum(weight * cost_waste) AS wasted,
    sum(weight * if(llm_calls = 0, 1, cost_unpriced_calls)) / sum(weight * greatest(llm_calls, 1)) AS unpriced_share"""
STEP_WASTE = "if(cost IS NULL, NULL, waste)"  # an unpriced step may show 0, for the part of its waste that is known
_OF_STEPS = f"""NULL AS tasks, sum(weight) AS calls, sum(weight * cost) AS spend, sum(weight * {STEP_WASTE}) AS wasted,
    sumIf(weight, cost IS NULL OR (kind = 'tool' AND model = '' AND cost = 0)) / sum(weight) AS unpriced_share"""


def total_spend(database: Database, where: RunFilter) -> Row:
    """`first_ms` is when the earliest task started."""
    return database.records(
        f"""SELECT {_OF_TASKS}, toUnixTimestamp64Milli(min(started_at)) AS first_ms
        FROM tasks WHERE {where.condition()}"""
    )[0]


def spend_by(database: Database, by: Dimension, where: RunFilter, limit: int) -> list[Row]:
    """The dearest groups, or the latest days. Each row also has the number of all `groups`, and `all_wasted`."""
    key: str
    if by in ("model", "tool"):
        key, figures, source = by, _OF_STEPS, f"task_steps WHERE kind = '{by}' AND"
    else:
        key, figures, source = "toString(toDate(started_at))" if by == "day" else by, _OF_TASKS, "tasks WHERE"
    return database.records(
        f"""SELECT {key} AS name, {figures}, count() OVER () AS groups, sum(wasted) OVER () AS all_wasted
        FROM {source} {where.condition()}
        GROUP BY name ORDER BY {"name DESC" if by == "day" else "spend DESC NULLS LAST, name"} LIMIT {limit}"""
    )

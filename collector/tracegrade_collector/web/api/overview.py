"""The figures, trends and filters of a time window."""

from collections import defaultdict
from dataclasses import asdict, replace
from datetime import UTC, datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tracegrade_collector.store.engine.database import DAY_MS
from tracegrade_collector.store.queries.facets import (
    Extent,
    SkippedTrace,
    extent,
    facet_values,
    has_runs,
    latest_skipped,
    old_arrivals,
)
from tracegrade_collector.store.queries.overview import WHOLE, CommonPath, common_paths, runs_over_time, tasks_over_time
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.web.api.records import FAULTS, JsonObject
from tracegrade_collector.web.api.runs import Filter
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["overview"], responses=FAULTS)

_BUCKET_SECONDS = (1, 5, 15, 60, 120, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_MOST_BUCKETS = 60


class OverviewFigures(BaseModel):
    """Weighted, and so estimates where `sampled`. What is not known is null. Money is in USD."""

    runs: float = 0
    failed: float = Field(0, description="Runs whose root span has an error")
    error_rate: float | None = Field(None, description="Their share of the runs whose root span arrived")
    tool_error_rate: float | None = Field(None, description="Of tool calls")
    failure_rate: float | None = Field(None, validation_alias="error_rate", description="The same as `error_rate`")
    tool_failure_rate: float | None = Field(
        None, validation_alias="tool_error_rate", description="The same as `tool_error_rate`"
    )
    p50_ms: float | None = Field(None, description="Of a run's duration; approximate")
    p95_ms: float | None = None
    sampled: bool = False
    retries: float = 0
    cost: float | None = Field(None, description="Of all calls that have a price")
    waste: float | None = Field(None, description="The part of `cost` that was wasted")
    waste_share: float | None = None
    unpriced_call_share: float | None = Field(None, description="The share of model calls that `cost` leaves out")
    tasks: float = Field(0, description="Those whose first turn matches. The rest is about them, with all their turns")
    task_error_rate: float | None = None
    task_tool_error_rate: float | None = None
    retries_per_task: float | None = None
    looping: float = Field(0, description="Tasks with a loop")
    cost_per_task: float | None = None
    unpriced_share: float | None = Field(None, description="The share of tasks that `cost_per_task` leaves out")


class Bucket(OverviewFigures):
    start: datetime


class Overview(BaseModel):
    total: OverviewFigures
    bucket_seconds: int
    buckets: list[Bucket]
    paths: list[CommonPath]


class Facets(BaseModel):
    values: dict[str, list[str]] = Field(description="By filter, the values among the window's latest runs")
    any_runs: bool = Field(description="Whether the collector has a run at all")
    elsewhere: Extent | None = Field(
        description="Matches outside the window: all if it has none, else old ones that arrived in the last hour"
    )
    skipped: list[SkippedTrace] = Field(description="The latest traces that are no run, until there is a run")


@router.get("/api/overview")
def overview(state: InjectedState, where: Filter) -> Overview:
    """Totals, trends and the most common paths. Without `since`, of the 24 hours before `until`."""
    end = int(state.clock() * 1000) if where.until_ms is None else where.until_ms
    start = max(0, end - DAY_MS) if where.since_ms is None else where.since_ms
    where = replace(where, since_ms=start)
    size = _bucket_ms(end - start)
    found: dict[int, JsonObject] = defaultdict(dict)
    for over_time in (runs_over_time, tasks_over_time):
        for figures in over_time(state.database, where, size):
            found[figures.bucket] |= asdict(figures)
    total = found.pop(WHOLE, {})
    starts = sorted({*range(start - start % size, end, size), *found})
    return Overview(
        total=OverviewFigures(**total),
        bucket_seconds=size // 1000,
        buckets=[Bucket(start=datetime.fromtimestamp(at / 1000, UTC), **found.get(at, {})) for at in starts],
        paths=common_paths(state.database, where, 8) if total else [],
    )


def _bucket_ms(span_ms: int) -> int:
    least = span_ms / _MOST_BUCKETS
    whole_days = -(-int(least) // DAY_MS) * DAY_MS
    return next((seconds * 1000 for seconds in _BUCKET_SECONDS if seconds * 1000 >= least), whole_days)


@router.get("/api/facets")
def facets(state: InjectedState, where: Filter) -> Facets:
    """What there is to filter by, and where to look if the window misses runs."""
    database = state.database
    matched = has_runs(database, where)
    elsewhere = old_arrivals(database, where, int(state.clock() * 1000)) if matched else extent(database, where)
    any_runs = matched or has_runs(database, RunFilter())
    return Facets(
        values=facet_values(database, where),
        any_runs=any_runs,
        elsewhere=elsewhere,
        skipped=[] if any_runs else latest_skipped(database, 5),
    )

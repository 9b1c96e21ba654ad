"""The figures, trends and filters of a time window."""

from dataclasses import replace
from datetime import UTC, datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tracegrade_collector.store.queries.facets import extent, facet_values, has_runs, latest_skipped, old_arrivals
from tracegrade_collector.store.queries.overview import WHOLE, common_paths, figures_over_time
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.runs import Filter
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["overview"], responses=FAULTS)

_DAY_MS = 86_400_000
_BUCKET_SECONDS = (1, 5, 15, 60, 120, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_MOST_BUCKETS = 60


class OverviewFigures(BaseModel):
    """Weighted, and so estimates where `sampled`. What is not known is null. Money is in USD."""

    runs: float = 0
    failed: float = 0
    failure_rate: float | None = Field(None, description="Of the runs whose outcome is known")
    tool_failure_rate: float | None = Field(None, description="Of tool calls")
    p50_ms: float | None = Field(None, description="Of a run's duration; approximate")
    p95_ms: float | None = None
    sampled: bool = False
    tasks: float = 0
    retries: float = Field(0, validation_alias="retry_count")
    looping: float = Field(0, description="Tasks with a loop")
    cost: float | None = Field(None, description="Of all calls that have a price")
    unpriced_share: float | None = Field(None, description="Of tasks; those are left out of the next three")
    cost_per_task: float | None = None
    waste: float | None = None
    waste_share: float | None = None


class Bucket(OverviewFigures):
    start: datetime


class CommonPath(BaseModel):
    path: list[str]
    runs: float
    failure_rate: float | None
    cost_per_run: float | None
    unpriced_share: float


class Overview(BaseModel):
    total: OverviewFigures
    bucket_seconds: int
    buckets: list[Bucket]
    paths: list[CommonPath]


class Extent(BaseModel):
    runs: int = Field(description="Approximate, and not weighted")
    first: datetime
    last: datetime


class SkippedTrace(BaseModel):
    trace_id: str
    service: str
    outcome: str
    reason: str | None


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
    start = max(0, end - _DAY_MS) if where.since_ms is None else where.since_ms
    where = replace(where, since_ms=start)
    size = _bucket_ms(end - start)
    found = figures_over_time(state.database, where, size)
    total = found.pop(WHOLE, {})
    starts = sorted({*range(start - start % size, end, size), *found})
    return Overview(
        total=OverviewFigures(**total),
        bucket_seconds=size // 1000,
        buckets=[Bucket(start=datetime.fromtimestamp(at / 1000, UTC), **found.get(at, {})) for at in starts],
        paths=[CommonPath(**row) for row in common_paths(state.database, where, 8)] if total else [],
    )


def _bucket_ms(span_ms: int) -> int:
    least = span_ms / _MOST_BUCKETS
    whole_days = -(-int(least) // _DAY_MS) * _DAY_MS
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
        elsewhere=Extent(**elsewhere) if elsewhere else None,
        skipped=[] if any_runs else [SkippedTrace(**row) for row in latest_skipped(database, 5)],
    )

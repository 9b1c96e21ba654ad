"""The figures, trends and filters of a time window."""

from collections import defaultdict
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tracegrade_collector.common.time_parsing import CLOCK_SKEW_MS
from tracegrade_collector.store.engine.database import DAY_MS
from tracegrade_collector.store.queries.facets import (
    Extent,
    Facet,
    SkippedTrace,
    dated_ahead,
    extent,
    facet_values,
    find_values,
    has_runs,
    latest_skipped,
    old_arrivals,
)
from tracegrade_collector.store.queries.fates import Fate, fates_since
from tracegrade_collector.store.queries.overview import WHOLE, CommonPath, common_paths, runs_over_time, tasks_over_time
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.web.api.records import FAULTS, JsonObject
from tracegrade_collector.web.api.scope import Filter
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
    incomplete: list[str] = Field(description="The filters that may have more values; `/api/facet-values` finds them")
    any_runs: bool = Field(description="Whether the collector has a run at all")
    elsewhere: Extent | None = Field(
        description="Matches outside the window: all if it has none, else old ones that arrived in the last hour"
    )
    ahead: Extent | None = Field(description="Matches that are dated after a window that reaches up to now")
    skipped: list[SkippedTrace] = Field(description="The latest traces that are no run, until there is a run")


class Arrivals(BaseModel):
    traces: int
    fates: list[Fate] = Field(description="They add up to `traces`")


@router.get("/api/overview")
def overview(state: InjectedState, where: Filter) -> Overview:
    """Totals, trends and the most common paths. Without `since`, of the 24 hours before `until`."""
    now_ms = int(state.clock() * 1000)
    until_ms = now_ms + CLOCK_SKEW_MS if where.since_ms is None and where.until_ms is None else where.until_ms
    end = until_ms if until_ms is not None and not now_ms <= until_ms <= now_ms + CLOCK_SKEW_MS else now_ms
    start = max(0, end - DAY_MS) if where.since_ms is None else where.since_ms
    where = replace(where, since_ms=start, until_ms=until_ms)
    if until_ms is None and (runs := extent(state.database, where, RunFilter(since_ms=start).condition())):
        first, last = (int(datetime.fromisoformat(at).timestamp() * 1000) for at in (runs.first, runs.last))
        start, end = start or max(0, min(first, end - DAY_MS)), max(end, last)  # all time begins with the first run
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
    database, now_ms = state.database, int(state.clock() * 1000)
    values, incomplete = facet_values(database, where)
    matched = has_runs(database, where)
    elsewhere = old_arrivals(database, where, now_ms) if matched else extent(database, where)
    any_runs = matched or has_runs(database, RunFilter())
    return Facets(
        values=values,
        incomplete=incomplete,
        ahead=dated_ahead(database, where, now_ms) if matched else None,
        any_runs=any_runs,
        elsewhere=elsewhere,
        skipped=[] if any_runs else latest_skipped(database, 5),
    )


@router.get("/api/facet-values")
def values_of_facet(
    state: InjectedState,
    where: Filter,
    name: Facet = "tenant",
    containing: Annotated[str, Query(max_length=500, description="In any letter case")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, list[str]]:
    """Finds a filter's values among all runs of the window."""
    return {"values": find_values(state.database, where, name, containing, limit)}


@router.get("/api/arrivals")
def arrivals(state: InjectedState) -> Arrivals:
    """What became of each trace that had a span in the last hour. A narrowed token sees its own scored ones."""
    fates = fates_since(state.database, int((state.clock() - 3600) * 1000))
    return Arrivals(traces=sum(fate.traces for fate in fates), fates=fates)

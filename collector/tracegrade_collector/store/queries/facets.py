"""What there is to filter by, and where the runs are that a window misses.

These only point the way, so they read without FINAL.
"""

from dataclasses import dataclass, replace

from tracegrade_collector.store.engine.database import Database, instant
from tracegrade_collector.store.queries.aggregates import select
from tracegrade_collector.store.queries.runs import COUNTED, RunFilter

_FACETS = ("service", "agent", "version", "environment", "tenant")
_VALUES = 200
_HOUR_MS = 3_600_000


@dataclass(frozen=True)
class Extent:
    """`runs` is approximate, and not weighted. The times are in ISO 8601."""

    runs: int
    first: str
    last: str


@dataclass(frozen=True)
class SkippedTrace:
    trace_id: str
    service: str
    outcome: str
    reason: str | None


def facet_values(database: Database, where: RunFilter) -> dict[str, list[str]]:
    """Among the window's latest arrivals, whatever else is filtered by."""
    window = RunFilter(since_ms=where.since_ms, until_ms=where.until_ms)
    lists = ", ".join(f"arraySort(groupUniqArrayIf({_VALUES})({name}, {name} != ''))" for name in _FACETS)
    values = database.rows(
        f"""SELECT {lists}, arraySort(groupUniqArrayArray({_VALUES})(path)),
            arraySort(groupUniqArrayArray(signals)) FROM (
            SELECT {", ".join(_FACETS)}, path, signals FROM run_rows WHERE outcome = 'run' AND {window.condition()}
            ORDER BY first_arrived_at DESC LIMIT {COUNTED})"""
    )[0]
    return dict(zip((*_FACETS, "tool", "signal"), values, strict=True))


def has_runs(database: Database, where: RunFilter) -> bool:
    return bool(database.rows(f"SELECT 1 FROM run_rows WHERE outcome = 'run' AND {where.condition()} LIMIT 1"))


def extent(database: Database, where: RunFilter, also: str = "1") -> Extent | None:
    """The matches at any time."""
    condition = replace(where, since_ms=None, until_ms=None).condition()
    source = f"FROM run_rows WHERE outcome = 'run' AND {condition} AND {also}"
    [found] = select(database, Extent, source, runs="uniq(trace_id)", first="min(started_at)", last="max(started_at)")
    return found if found.runs else None


def old_arrivals(database: Database, where: RunFilter, now_ms: int) -> Extent | None:
    """The matches that arrived in the last hour, but started well before a window that reaches up to now."""
    if where.since_ms is None or where.until_ms is not None:
        return None
    lately = f"first_arrived_at >= {instant(now_ms - _HOUR_MS)}"
    return extent(database, where, f"{lately} AND started_at < {instant(where.since_ms - _HOUR_MS)}")


def latest_skipped(database: Database, limit: int) -> list[SkippedTrace]:
    source = f"FROM run_rows WHERE outcome != 'run' ORDER BY first_arrived_at DESC LIMIT {limit}"
    return select(
        database, SkippedTrace, source, trace_id="trace_id", service="service", outcome="outcome", reason="error"
    )

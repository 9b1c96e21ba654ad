"""What there is to filter by, and where the runs are that a window misses.

These only point the way, so they read without FINAL.
"""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from tracegrade_collector.store.engine.database import Database, instant, literal
from tracegrade_collector.store.queries.aggregates import select
from tracegrade_collector.store.queries.runs import COUNTED, RunFilter

Facet = Literal["service", "agent", "version", "environment", "tenant", "tool", "signal"]
# For each, a run's values as an array.
_FACETS = {name: f"[{name}]" for name in get_args(Facet)} | {"tool": "path", "signal": "signals"}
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


def facet_values(database: Database, where: RunFilter) -> tuple[dict[str, list[str]], list[str]]:
    """Among the window's latest arrivals, whatever else is filtered by; and the filters that may have more values."""
    window = RunFilter(since_ms=where.since_ms, until_ms=where.until_ms)
    lists = (f"arraySort(arrayFilter(v -> v != '', groupUniqArrayArray({each})))" for each in _FACETS.values())
    seen, *found = database.rows(
        f"""SELECT count(), {", ".join(f"arraySlice({each}, 1, {_VALUES + 1})" for each in lists)} FROM (
            SELECT {", ".join(each.strip("[]") for each in _FACETS.values())} FROM run_rows
            WHERE outcome = 'run' AND {window.condition()} ORDER BY first_arrived_at DESC LIMIT {COUNTED})"""
    )[0]
    values = dict(zip(_FACETS, found, strict=True))
    incomplete = [name for name in values if len(values[name]) > _VALUES or seen == COUNTED]
    return {name: each[:_VALUES] for name, each in values.items()}, incomplete


def find_values(database: Database, where: RunFilter, name: Facet, containing: str, limit: int) -> list[str]:
    """Among all of the window's runs. Those that are shortest, and so nearest to the text, come first."""
    window = RunFilter(since_ms=where.since_ms, until_ms=where.until_ms)
    return database.column(
        f"""SELECT value FROM (SELECT DISTINCT arrayJoin({_FACETS[name]}) AS value FROM run_rows
            WHERE outcome = 'run' AND {window.condition()})
        WHERE value != '' AND positionCaseInsensitiveUTF8(value, {literal(containing)}) > 0
        ORDER BY length(value), value LIMIT {limit}"""
    )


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
    if where.since_ms is None or (where.until_ms is not None and where.until_ms < now_ms):
        return None
    lately = f"first_arrived_at >= {instant(now_ms - _HOUR_MS)}"
    return extent(database, where, f"{lately} AND started_at < {instant(where.since_ms - _HOUR_MS)}")


def dated_ahead(database: Database, where: RunFilter, now_ms: int) -> Extent | None:
    """The matches that arrived within a window that reaches up to now, but are dated after it."""
    if where.since_ms is None or where.until_ms is None or where.until_ms < now_ms:
        return None
    arrived = f"first_arrived_at >= {instant(where.since_ms)}"
    return extent(database, where, f"{arrived} AND started_at >= {instant(where.until_ms)}")


def latest_skipped(database: Database, limit: int) -> list[SkippedTrace]:
    source = f"FROM run_rows WHERE outcome != 'run' ORDER BY first_arrived_at DESC LIMIT {limit}"
    return select(
        database, SkippedTrace, source, trace_id="trace_id", service="service", outcome="outcome", reason="error"
    )

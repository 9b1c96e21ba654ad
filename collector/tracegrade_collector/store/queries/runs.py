"""Finds stored runs, and gives them as run records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from tracegrade_collector.store.engine.database import Database, instant, literal, literals
from tracegrade_collector.store.results.columns import StoredRow
from tracegrade_collector.store.results.outside_scores import outside_scores_of
from tracegrade_collector.store.results.records import StoredRunRecord, record_of
from tracegrade_collector.store.results.rows import NAMES, arrived_after, run_rows_of
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.links import find_links, link_key
from tracegrade_scorers.metrics import has_signal

COUNTED = 10_000  # matches are counted up to here
_REPLACED = 200  # room for rows that a re-score has replaced and no merge has dropped yet
_BATCH = 2000
_SORTED_BY = {
    "waste_in_task": "if(cost_total IS NULL AND cost_priced = 0, NULL, arraySum(waste_list.amount))",
    "retries_in_task": "retries + ifNull(cross_turn_retries, 0)",
}
_SEARCHED = "[trace_id, ifNull(input, ''), ifNull(output, ''), ifNull(error, ''), session_id, user, tenant, agent]"


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """All that is given must hold. `condition()` fits the `runs`, `tasks` and `charges` views too."""

    names: Mapping[str, str] = field(default_factory=dict)  # by a column of NAMES
    ok: bool | None = None
    flags: Sequence[str] = ()
    signals: Sequence[str] = ()
    tools: Sequence[str] = ()
    path: Sequence[str] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    failed_score: str | None = None  # a conversation's score counts for its first turn
    text: str | None = None
    trace_ids: Sequence[str] | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    def condition(self) -> str:
        parts = [f"{name} = {literal(self.names[name])}" for name in NAMES if name in self.names]
        parts += [f"has(flags, {literal(flag)})" for flag in self.flags]
        parts += [has_signal(name) for name in self.signals]
        parts += [f"has(path, {literal(tool)})" for tool in self.tools]
        parts += [f"metadata[{literal(key)}] = {literal(value)}" for key, value in self.metadata.items()]
        if self.ok is not None:
            parts.append(f"ok = {int(self.ok)}")
        if self.path is not None:
            parts.append(f"path = CAST({literals(self.path)} AS Array(String))")
        if self.trace_ids is not None:
            parts.append(f"trace_id IN {literals(self.trace_ids)}" if self.trace_ids else "0")
        if self.text:
            texts = f"arrayConcat({_SEARCHED}, path, mapValues(metadata))"
            parts.append(f"arrayExists(text -> positionCaseInsensitiveUTF8(text, {literal(self.text)}) > 0, {texts})")
        if self.failed_score:
            failed = f"name = {literal(self.failed_score)} AND NOT passed"
            period = RunFilter(since_ms=self.since_ms, until_ms=self.until_ms).condition()
            parts.append(f"trace_id IN (SELECT trace_id FROM scores WHERE {failed} AND {period})")
        if self.since_ms is not None:
            parts.append(f"started_at >= {instant(self.since_ms)}")
        if self.until_ms is not None:
            parts.append(f"started_at < {instant(self.until_ms)}")
        return " AND ".join(parts) or "1"


@dataclass(frozen=True)
class InTask:
    """A run's waste and retries, with those that show only across the turns of its conversation."""

    waste: float | None
    retries: int


class ListedRun(NamedTuple):
    record: StoredRunRecord
    in_task: InTask


class Page(NamedTuple):
    runs: list[ListedRun]
    total: int | None  # None past COUNTED
    more: bool


def list_runs(database: Database, where: RunFilter, sort: str, descending: bool, limit: int, offset: int) -> Page:
    """`sort` is a column of `runs`. Only the page's rows are read whole, and newest first reads little beyond them."""
    matches = f"outcome = 'run' AND {where.condition()}"
    order = _SORTED_BY.get(sort, sort)
    needed = offset + limit + 1
    seen, floor = database.rows(
        f"""SELECT count(), arrayReverseSort(groupArray(start))[{needed + _REPLACED}] FROM (
            SELECT toUnixTimestamp64Milli(started_at) AS start FROM run_rows WHERE {matches}
            ORDER BY first_arrived_at DESC LIMIT {max(COUNTED + 1, needed + _REPLACED)})"""
    )[0]
    counted = seen <= COUNTED

    def keys(bound: str) -> list[list[Any]]:
        return database.rows(
            f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at), {"count() OVER ()" if counted else "NULL"}
            FROM run_rows FINAL WHERE {matches} AND {bound}
            ORDER BY {order} {"DESC" if descending else "ASC"} NULLS LAST, trace_id LIMIT {limit + 1} OFFSET {offset}"""
        )

    # Enough of the latest arrivals started at `floor` or later, so no older run can be on this page.
    bounded = floor and not counted and sort == "started_at" and descending
    found = keys(f"started_at >= {instant(floor)}") if bounded else []
    if len(found) <= limit:
        found = keys("1") if seen else []
    if found or not counted:
        total = next((count for _, _, count in found), None)
    else:
        total = database.value(f"SELECT count() FROM run_rows FINAL WHERE {matches}") if offset else 0
    return Page(_records_at(database, found[:limit]), total, len(found) > limit)


def all_runs(database: Database, where: RunFilter) -> Iterator[list[ListedRun]]:
    """Every match in order of arrival, a batch at a time."""
    after = "1"
    while keys := database.rows(
        f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at) FROM run_rows FINAL
        WHERE outcome = 'run' AND {where.condition()} AND {after} ORDER BY first_arrived_at, trace_id LIMIT {_BATCH}"""
    ):
        yield _records_at(database, keys)
        trace_id, arrived_ms = keys[-1]
        after = arrived_after(arrived_ms, trace_id)


def _records_at(database: Database, keys: list[list[Any]]) -> list[ListedRun]:
    runs = _listed(database, [Arrived(key[0], [key[1]], True, 0, 0, 0, []) for key in keys])
    return [runs[key[0]] for key in keys if key[0] in runs]


def latest_rows(database: Database, arrived: Sequence[Arrived]) -> dict[str, StoredRow]:
    """By trace id, runs or not."""
    if not arrived:
        return {}
    rows = database.records(
        f"""SELECT * FROM run_rows WHERE {run_rows_of(arrived)} ORDER BY revision DESC LIMIT 1 BY trace_id
        SETTINGS use_skip_indexes = 0"""
    )
    return {row["trace_id"]: cast(StoredRow, row) for row in rows}


def get_runs(database: Database, arrived: Sequence[Arrived]) -> dict[str, StoredRunRecord]:
    """By trace id. Input, output, error and arguments are previews."""
    return {trace_id: run.record for trace_id, run in _listed(database, arrived).items()}


def _listed(database: Database, arrived: Sequence[Arrived]) -> dict[str, ListedRun]:
    rows = {trace_id: row for trace_id, row in latest_rows(database, arrived).items() if row["outcome"] == "run"}
    outside = outside_scores_of(database, rows) if rows else {}
    return {trace_id: ListedRun(record_of(row, outside[trace_id]), _in_task(row)) for trace_id, row in rows.items()}


def _in_task(row: StoredRow) -> InTask:
    is_priced = row["cost_total"] is not None or row["cost_priced"] > 0
    waste = sum([each["amount"] for each in row["waste_list"]], 0.0) if is_priced else None
    return InTask(waste, row["retries"] + (row["cross_turn_retries"] or 0))


def conversation_row(database: Database, run: StoredRow) -> StoredRow | None:
    """The graded conversation that the run with this row is a turn of."""
    key = link_key(run["service"], run["session_id"])
    links = find_links(database, ["task"], [key], each=1).get(key)
    if not links:
        return None
    rows = database.records(
        f"""SELECT * FROM task_rows FINAL WHERE first_arrived_at >= {instant(links[0].task_at)}
        AND service = {literal(run["service"])} AND session_id = {literal(run["session_id"])}
        AND outcome = 'run' AND has(trace_ids, {literal(run["trace_id"])}) SETTINGS use_skip_indexes = 0"""
    )
    return cast(StoredRow, rows[0]) if rows else None


def recent_counts(database: Database, since_ms: int, cursor: int) -> dict[str, int]:
    """Counts of what arrived since then; `unseen` is the traces that arrived after the scoring loop's cursor."""
    since = instant(since_ms)
    outcomes = dict(
        map(
            tuple,
            database.rows(f"SELECT outcome, count() FROM run_rows FINAL WHERE first_arrived_at >= {since} GROUP BY 1"),
        )
    )
    spans, traces, unseen = database.rows(
        f"""SELECT (SELECT count() FROM span_rows FINAL WHERE ArrivedAt >= {since}),
            uniqIf(TraceId, Spans > 0 AND ArrivedAt >= {since}), uniqIf(TraceId, ArrivedAt > {instant(cursor)})
        FROM arrivals WHERE ArrivedAt >= {since}"""
    )[0]
    return {**outcomes, "spans": spans, "traces": traces, "unseen": unseen}

"""Finds stored runs, and gives them as run records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from tracegrade_collector.store.engine.database import Database, instant, literal, literals
from tracegrade_collector.store.queries.search import ID, Period, SearchGaps, having_phrase, search_gaps
from tracegrade_collector.store.queries.search_terms import Term, search_terms
from tracegrade_collector.store.results.columns import StoredRow
from tracegrade_collector.store.results.outside_scores import outside_scores_of
from tracegrade_collector.store.results.records import StoredRunRecord, record_of
from tracegrade_collector.store.results.rows import NAMES, arrived_after, run_rows_of
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.links import find_links, link_key
from tracegrade_scorers.metrics import has_signal
from tracegrade_scorers.model.signal import ANY_SIGNAL, SIGNALS

COUNTED = 10_000  # matches are counted up to here
_REPLACED = 200  # room for rows that a re-score has replaced and no merge has dropped yet
_BATCH = 2000
RETRIES_IN_TASK = "retries + ifNull(cross_turn_retries, 0)"
_SORTED_BY = {
    "waste_in_task": "if(cost_total IS NULL AND cost_priced = 0, NULL, arraySum(waste_list.amount))",
    "retries_in_task": RETRIES_IN_TASK,
}


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """All that is given must hold. `condition()` fits `run_rows` and the `runs` and `charges` views."""

    names: Mapping[str, str] = field(default_factory=dict)  # by a column of NAMES
    ok: bool | None = None
    flags: Sequence[str] = ()
    signals: Sequence[str] = ()
    tools: Sequence[str] = ()
    path: Sequence[str] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    failed_score: str | None = None  # a conversation's score counts for its first turn
    text: str | None = None  # as typed into a search
    trace_ids: Sequence[str] | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    in_any_turn: bool = False  # where a phrase is looked for
    in_previews: bool = True  # needless where every run is known to have its whole text

    def condition(self) -> str:
        parts = [f"{name} = {literal(self.names[name])}" for name in NAMES if name in self.names]
        parts += [f"has(flags, {literal(flag)})" for flag in self.flags]
        parts += [has_signal(name) for name in self.signals]
        parts += [f"has(arrayMap(lowerUTF8, path), lowerUTF8({literal(tool)}))" for tool in self.tools]
        parts += [f"metadata[{literal(key)}] = {literal(value)}" for key, value in self.metadata.items()]
        if self.ok is not None:
            parts.append(f"ok = {int(self.ok)}")
        if self.path is not None:
            parts.append(f"path = CAST({literals(self.path)} AS Array(String))")
        if self.trace_ids is not None:
            parts.append(f"trace_id IN {literals(self.trace_ids)}" if self.trace_ids else "0")
        if self.text:
            parts += self._searched(search_terms(self.text))
        if self.failed_score:
            failed = f"name = {literal(self.failed_score)} AND NOT passed"
            period = RunFilter(since_ms=self.since_ms, until_ms=self.until_ms).condition()
            parts.append(f"trace_id IN (SELECT trace_id FROM scores WHERE {failed} AND {period})")
        if self.since_ms is not None:
            parts.append(f"started_at >= {instant(self.since_ms)}")
        if self.until_ms is not None:
            parts.append(f"started_at < {instant(self.until_ms)}")
        return " AND ".join(parts) or "1"

    def task_condition(self) -> str:
        """For `task_rows` and the `tasks` view."""
        return replace(self, in_any_turn=True).condition()

    def _searched(self, terms: list[Term]) -> list[str]:
        """A run has only one user, tenant and so on, so several values for one of these are alternatives."""
        period = Period(self.since_ms, None if self.in_any_turn else self.until_ms)
        choices: dict[object, list[str]] = defaultdict(list)
        for term in terms:
            matches = having_phrase(term.phrase, period, self.in_previews)
            among = f"arrayExists(turn -> cityHash64(turn) GLOBAL IN ({matches}), trace_ids)"
            own = choices[term.key if _name_of(term) else term]
            own.append(among if self.in_any_turn else f"{ID} GLOBAL IN ({matches})")
            if exact := self._filter_of(term):
                own.append(exact.condition())
        return [f"({' OR '.join(each)})" for each in choices.values()]

    def _filter_of(self, term: Term) -> "RunFilter | None":
        if name := _name_of(term):
            return RunFilter(names={name: term.value})
        if term.key.startswith("meta."):
            return RunFilter(metadata={term.key.removeprefix("meta."): term.value})
        if term.key == "tool":
            return RunFilter(tools=[term.value])
        if term.key == "signal" and term.value.lower() in (ANY_SIGNAL, *SIGNALS):
            return RunFilter(signals=[term.value.lower()])
        if term.key == "failed_score" and term.value:
            return RunFilter(failed_score=term.value, since_ms=self.since_ms, until_ms=self.until_ms)
        return None


def _name_of(term: Term) -> str | None:
    return "session_id" if term.key == "session" else term.key if term.key in NAMES else None


def _unsearched(database: Database, where: RunFilter) -> SearchGaps:
    """Among the runs that the other filters let through."""
    period = RunFilter(since_ms=where.since_ms, until_ms=where.until_ms)
    traces = period.condition()  # little more is known of a trace that gave no run
    if service := where.names.get("service"):
        traces += f" AND service IN ('', {literal(service)})"
    return search_gaps(database, replace(where, text=None).condition(), traces, Period(where.since_ms, where.until_ms))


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
    search_note: str | None = None


def list_runs(database: Database, where: RunFilter, sort: str, descending: bool, limit: int, offset: int) -> Page:
    """`sort` is a column of `runs`. Only the page's rows are read whole, and newest first reads little beyond them."""
    order = f"{_SORTED_BY.get(sort, sort)} {'DESC' if descending else 'ASC'} NULLS LAST, trace_id"
    if terms := search_terms(where.text or ""):
        gaps = _unsearched(database, where)
        page = _searched_page(database, replace(where, in_previews=gaps.previews_only > 0), order, limit, offset)
        return page if all(term.key for term in terms) and page.total else page._replace(search_note=gaps.note())
    matches = f"outcome = 'run' AND {where.condition()}"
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
            ORDER BY {order} LIMIT {limit + 1} OFFSET {offset}"""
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


def _searched_page(database: Database, where: RunFilter, order: str, limit: int, offset: int) -> Page:
    """In one query, since each one searches all of the text again."""
    end = offset + limit + 1
    skipped = offset if end > COUNTED else 0
    keys = database.rows(
        f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at) FROM run_rows FINAL
        WHERE outcome = 'run' AND {where.condition()} ORDER BY {order} LIMIT {COUNTED + 1} OFFSET {skipped}"""
    )
    total = skipped + len(keys) if len(keys) <= COUNTED and (keys or not skipped) else None
    found = keys[offset - skipped : end - skipped]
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
    runs = _listed(database, [Arrived.from_key(key[0], key[1]) for key in keys])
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
    waste = waste_in_task(row["cost_total"], row["cost_priced"], [each["amount"] for each in row["waste_list"]])
    return InTask(waste, row["retries"] + (row["cross_turn_retries"] or 0))


def waste_in_task(cost_total: float | None, cost_priced: float, amounts: list[float]) -> float | None:
    return sum(amounts, 0.0) if cost_total is not None or cost_priced > 0 else None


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

"""Many runs, column by column. For a flat export this takes a fraction of the time that whole records take."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from tracegrade_collector.store.engine.database import Database, instant
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.results.outside_scores import outside_scores_among
from tracegrade_collector.store.results.records import scores_of
from tracegrade_collector.store.results.rows import arrived_after

_BATCH = 5000
_ORDER = "ORDER BY first_arrived_at, trace_id"
# Read as text, so that equal values become one object. A list for each cell would keep the garbage collector busy.
_NESTED = {"metadata", "path", "flags", "signals", "waste_list.amount", "score_list"}


def run_columns(database: Database, where: RunFilter, wanted: Sequence[str]) -> Iterator[dict[str, list[Any]]]:
    """Every match in order of arrival, a batch at a time: these expressions over `run_rows`, and `scores`."""
    names = list(dict.fromkeys([*wanted, "trace_id", "score_list"]))
    selected = ", ".join(f"toJSONString({name})" if name in _NESTED else name for name in names)
    matches = f"outcome = 'run' AND {where.condition()}"
    has_outside = database.rows("SELECT 1 FROM verdict_rows LIMIT 1")
    for batch in _batches(database, matches):
        query = f"SELECT {selected} FROM run_rows FINAL WHERE {matches} AND {batch} {_ORDER} FORMAT JSONCompactColumns"
        if not any(found := orjson.loads(database.execute(query))):
            continue
        columns = dict(zip(names, found, strict=True))
        stored_scores = columns.pop("score_list")
        columns["scores"] = _for_each_distinct(stored_scores, lambda text: scores_of(orjson.loads(text), {}))
        if has_outside:
            outside = outside_scores_among(database, f"(SELECT trace_id FROM run_rows WHERE {batch})")
            for place, trace_id in enumerate(columns["trace_id"]):
                if trace_id in outside:
                    columns["scores"][place] = scores_of(orjson.loads(stored_scores[place]), outside[trace_id])
        yield columns | {name: _for_each_distinct(columns[name], orjson.loads) for name in _NESTED & columns.keys()}


def _batches(database: Database, matches: str) -> Iterator[str]:
    """Conditions for ranges of the key. Replaced rows only make a range hold fewer runs, so FINAL is not needed."""
    after = "1"
    while ends := database.rows(
        f"""SELECT toUnixTimestamp64Milli(first_arrived_at), trace_id FROM (
            SELECT *, row_number() OVER ({_ORDER}) AS place, count() OVER () AS last FROM (
                SELECT first_arrived_at, trace_id FROM run_rows WHERE {matches} AND {after}
                {_ORDER} LIMIT {50 * _BATCH}))
        WHERE place % {_BATCH} = 0 OR place = last {_ORDER}"""
    ):
        for last_ms, last_id in ends:
            following = arrived_after(last_ms, last_id)
            yield f"{after} AND first_arrived_at <= {instant(last_ms)} AND NOT ({following})"
            after = following


def _for_each_distinct(texts: list[str], read: Callable[[str], object]) -> list[Any]:
    return list(map({text: read(text) for text in set(texts)}.__getitem__, texts))

"""Reads stored traces a slice at a time, so that the engine fetches the next while Python grades the last."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tracegrade_collector.store.engine.database import Database, StoreError
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_scorers.model.span import Trace

_MEMORY_LIMIT_EXCEEDED = 241
_SLICE = 500  # traces
_FIRST_SLICE = 200  # nothing is graded while this one is fetched

Read = list[tuple[str, Trace | None]]


def read_ahead(database: Database, arrived: Sequence[Arrived]) -> Iterator[tuple[str, Trace | None]]:
    """By trace id. None stands for a trace that is too large to be read; one whose rows are gone is left out."""
    by_key = sorted(arrived, key=lambda trace: (trace.slots[:1], trace.trace_id))  # so that slices share few granules
    read = _read(database, by_key[:_FIRST_SLICE])
    with ThreadPoolExecutor(1) as pool:
        for start in range(_FIRST_SLICE, len(by_key), _SLICE):
            following = pool.submit(_read, database, by_key[start : start + _SLICE])
            yield from read
            read = following.result()
    yield from read


def _read(database: Database, arrived: Sequence[Arrived]) -> Read:
    try:
        return list(fetch_traces(database, arrived).items())
    except StoreError as error:
        if error.code != _MEMORY_LIMIT_EXCEEDED or "(total)" in str(error):  # the latter is not our doing
            raise
    if len(arrived) == 1:
        return [(arrived[0].trace_id, None)]
    half = len(arrived) // 2
    return _read(database, arrived[:half]) + _read(database, arrived[half:])

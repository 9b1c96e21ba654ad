"""Reads and grades stored traces a slice at a time, so that the engine fetches one while Python grades another."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil

from tracegrade_collector.pipeline.grading import GradedRun, Skipped, ToGrade, grade_rows
from tracegrade_collector.pipeline.workers import Workers
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.rows import TraceRows, fetch_rows

_MEMORY_LIMIT_EXCEEDED = 241
_SLICE = 500  # traces. A batch of no more is graded in this process.

Results = dict[str, GradedRun | Skipped]


def grade_stored(
    context: Context, workers: Workers | None, arrived: Sequence[Arrived], wanted: Mapping[str, ToGrade]
) -> Results:
    """By trace id. One whose rows are gone is left out."""
    workers = workers if len(arrived) > _SLICE else None
    one_at_a_time = threading.Lock()

    def graded(rows: TraceRows, own: Mapping[str, ToGrade]) -> Results:
        if workers:
            return workers.grade_rows(rows, own)
        with one_at_a_time:
            return grade_rows(rows, own, context.config)

    def work(traces: Sequence[Arrived]) -> Results:
        try:
            rows = fetch_rows(context.database, traces)
        except StoreError as error:
            if error.code != _MEMORY_LIMIT_EXCEEDED or "(total)" in str(error):  # the latter is not our doing
                raise
            if len(traces) == 1:
                return {traces[0].trace_id: Skipped("set_aside", "it is too large to be read")}
            return work(traces[: len(traces) // 2]) | work(traces[len(traces) // 2 :])
        return graded(rows, {trace.trace_id: wanted[trace.trace_id] for trace in traces})

    if len(arrived) <= _SLICE:
        return work(arrived)
    by_key = sorted(arrived, key=lambda trace: (trace.slots[:1], trace.trace_id))  # so that slices share few granules
    at_once = workers.count if workers else 1
    size = ceil(len(by_key) / (at_once * ceil(len(by_key) / _SLICE / at_once)))  # so that all finish together
    with ThreadPoolExecutor(at_once + 1) as pool:
        slices = pool.map(work, (by_key[start : start + size] for start in range(0, len(by_key), size)))
        return {trace_id: result for results in slices for trace_id, result in results.items()}

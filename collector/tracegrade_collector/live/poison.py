"""Traces that are set aside, because scoring them would stall the loop or wreck every sum that they are in."""

from tracegrade_scorers.reading.run import Run
from tracegrade_scorers.reading.spans import Trace

_YEAR_NS = 366 * 86400 * 10**9


class Poison(Exception):
    """Its message is the reason."""


def check_parents(trace: Trace) -> None:
    parents = {span.span_id: span.parent_id for span in trace.spans}
    while parents:
        span_id, parent = parents.popitem()
        walked = {span_id}
        while parent in parents:
            walked.add(parent)
            parent = parents.pop(parent)
        if parent in walked:
            raise Poison(f"span {parent} is its own ancestor")


def check_times(run: Run, arrived_ms: int) -> None:
    if run.start_ns > arrived_ms * 10**6 + _YEAR_NS:
        raise Poison("it starts more than a year after it arrived")
    if (run.duration_ms or 0) * 10**6 > _YEAR_NS:
        raise Poison("it lasts more than a year")


def reason_for(error: Exception) -> str:
    text = str(error) if isinstance(error, Poison) else f"it could not be scored: {type(error).__name__}: {error}"
    return text[:300].encode(errors="replace").decode()

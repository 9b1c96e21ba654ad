"""Traces that are set aside, because scoring them would stall the loop or distort every sum that includes them."""

import re

from tracegrade._shared.values import MAX_COUNT
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Run, UserMessage
from tracegrade_scorers.model.span import Trace

_YEAR_NS = 366 * 86400 * 10**9
_COUNT_KEY = re.compile(r"(?i)token|usage")
_NUMBER = re.compile(r"(?:^|: ?)(\d+(?:\.\d+)?(?:[eE]\+?\d+)?)(?=$|[,}])")  # alone, or as a value in JSON


class ImplausibleTrace(Exception):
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
            raise ImplausibleTrace(f"span {parent} is its own ancestor")


def check_times(run: Run, arrived_ms: int) -> None:
    if run.start_ns > arrived_ms * 10**6 + _YEAR_NS:
        raise ImplausibleTrace("it starts more than a year after it arrived")
    if (run.duration_ms or 0) * 10**6 > _YEAR_NS:
        raise ImplausibleTrace("it lasts more than a year")
    for step in run.steps:
        if isinstance(step, UserMessage) or step.start_ns < EARLIEST_REAL_NS:
            continue
        if step.end_ns - min(step.start_ns, arrived_ms * 10**6) > _YEAR_NS:
            raise ImplausibleTrace(f"span {step.span_id} lasts more than a year, or lies that far ahead")


def check_tokens(run: Run, trace: Trace) -> None:
    """The reader treats an impossible count as unknown, so only calls with an unknown count are examined."""
    unknown = {call.span_id for call in run.model_calls if call.usage.input is None or call.usage.output is None}
    for span in trace.spans if unknown else ():
        for key, text in span.attributes.items() if span.span_id in unknown else ():
            if _COUNT_KEY.search(key) and "time" not in key:
                for number in _NUMBER.findall(text):
                    if float(number) > MAX_COUNT:
                        raise ImplausibleTrace(f"span {span.span_id} reports {number[:30]} tokens in {key}")


def reason_for(error: Exception) -> str:
    text = (
        str(error)
        if isinstance(error, ImplausibleTrace)
        else f"it could not be scored: {type(error).__name__}: {error}"
    )
    return text[:300].encode(errors="replace").decode()

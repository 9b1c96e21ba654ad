"""Applies every signal to a graded run or conversation."""

from collections.abc import Callable, Iterator, Sequence

from tracegrade_scorers.grading.signals.endings import cut_offs, givings_up
from tracegrade_scorers.grading.signals.evidence import Observation
from tracegrade_scorers.grading.signals.failures import unrecovered_failures, unreported_failures
from tracegrade_scorers.grading.signals.grounding import ungrounded_ids
from tracegrade_scorers.grading.signals.prose import Prose
from tracegrade_scorers.grading.signals.repetition import duplicate_writes, repeated_requests
from tracegrade_scorers.grading.turns import Turn, turns_of
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.signal import Signal, SignalName

_MOST_EACH = 5  # of one name in one run
_LONGEST_EVIDENCE = 500
_DETECTORS: dict[SignalName, Callable[[Sequence[Turn], Prose], Iterator[Observation]]] = {
    "unrecovered_failure": unrecovered_failures,
    "unreported_failure": unreported_failures,
    "ungrounded_id": ungrounded_ids,
    "duplicate_write": duplicate_writes,
    "user_repeated": repeated_requests,
    "gave_up": givings_up,
    "cut_off": cut_offs,
}


def add_signals(graded: Graded, prose: Prose) -> None:
    turns = turns_of(graded.runs, graded.steps)
    for name, detector in _DETECTORS.items() if turns else ():
        counts: dict[str, int] = {}
        is_unchecked = False
        for observation in detector(turns, prose):
            if observation is None:
                is_unchecked = True
                continue
            trace_id, span_id, evidence = observation
            counts[trace_id] = counts.get(trace_id, 0) + 1
            if counts[trace_id] <= _MOST_EACH:
                text = evidence[:_LONGEST_EVIDENCE].encode(errors="replace").decode()
                graded.signals.append(Signal(name, trace_id, span_id, text))
        if is_unchecked and not counts:
            graded.unchecked_signals.append(name)

"""Reads and grades one trace. This needs no store and changes nothing, so any process can run it."""

from dataclasses import dataclass

import orjson

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade_collector.pipeline.plausibility import check_parents, check_times, check_tokens, reason_for
from tracegrade_collector.store.results.columns import GradedRow, Outcome
from tracegrade_collector.store.results.rows import graded_row
from tracegrade_collector.store.results.turn_shares import TurnShare, turn_shares
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run


@dataclass(slots=True)
class GradedResult:
    """A run or a conversation, with the row that will store it."""

    graded: Graded
    row: GradedRow
    share: TurnShare | None = None  # of a run. Grading its conversation replaces it.


@dataclass(slots=True)
class Skipped:
    """A trace that gives no run."""

    outcome: Outcome
    reason: str | None = None
    service: str = ""
    spans: int = 0


def read_and_grade(trace: Trace, config: Config, arrived_ms: int, weight: float) -> GradedResult | Skipped:
    """Never raises: a trace that cannot be scored is set aside, with the reason."""

    def skipped(outcome: Outcome, reason: str | None = None) -> Skipped:
        return Skipped(outcome, reason, trace.spans[0].resource.get("service.name", ""), len(trace.spans))

    try:
        check_parents(trace)
        # Scores that came as log records were stored on arrival.
        run = read_run(Trace(trace.spans, [log for log in trace.logs if log.event_name != EVALUATION_EVENT]), config)
        if run is None:
            return skipped("not_run", "it has no model call and no tool call")
        if run.replay:
            return skipped("replay")
        check_times(run, arrived_ms)
        check_tokens(run, trace)
        graded = grade([run], config)
        graded.scores.clear()  # these are outside scores, which are stored apart
        row = graded_row(graded, weight)
        share = turn_shares(graded)[run.trace_id]
        orjson.dumps(row)  # a row that cannot be written must fail here, and not fail its whole batch
    except Exception as error:
        return skipped("set_aside", reason_for(error))
    return GradedResult(graded, row, share)

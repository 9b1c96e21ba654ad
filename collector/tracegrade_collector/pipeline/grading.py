"""Reads and grades traces. This needs no store and changes nothing, so any process can run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade_collector.pipeline.duplicate_traces import call_links
from tracegrade_collector.pipeline.plausibility import check_parents, check_times, check_tokens, reason_for
from tracegrade_collector.store.results.columns import Outcome
from tracegrade_collector.store.results.rows import graded_row, insert_columns
from tracegrade_collector.store.results.search_rows import search_line
from tracegrade_collector.store.results.turn_shares import turn_shares
from tracegrade_collector.store.spans.links import TraceLink
from tracegrade_collector.store.spans.rows import TraceRows, traces_in
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.score import OutsideScore
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run

Session = tuple[str, str]  # service and session id


class ToGrade(NamedTuple):
    """What grading needs to know of a trace beside its spans."""

    first_arrived: int
    last_arrived: int
    weight: float
    scored_spans: int  # with fewer than these, some have expired, and the earlier result stays
    has_checks: bool


@dataclass(slots=True)
class GradedRun:
    """What the later stages need of a run. It may come from another process, so it holds little else."""

    columns: dict[str, Any]  # of its row
    share_columns: dict[str, object]  # grading its conversation replaces these
    search_line: bytes
    links: list[TraceLink]
    only_model_calls: bool
    outside_scores: list[OutsideScore]
    graded: Graded | None  # only where a check or a conversation needs it

    @property
    def session(self) -> Session:
        return self.columns["service"], self.columns["session_id"]


@dataclass(slots=True)
class Skipped:
    """A trace that gives no run."""

    outcome: Outcome
    reason: str | None = None
    service: str = ""
    spans: int = 0


def grade_rows(rows: TraceRows, wanted: Mapping[str, ToGrade], config: Config) -> dict[str, GradedRun | Skipped]:
    return {
        trace_id: read_and_grade(trace, wanted[trace_id], config)
        for trace_id, trace in traces_in(rows).items()
        if len(trace.spans) >= max(1, wanted[trace_id].scored_spans)
    }


def read_stored_run(trace: Trace, config: Config) -> Run | None:
    """Scores that came as log records were stored on arrival."""
    return read_run(Trace(trace.spans, [log for log in trace.logs if log.event_name != EVALUATION_EVENT]), config)


def read_and_grade(trace: Trace, known: ToGrade, config: Config) -> GradedRun | Skipped:
    """Never raises: a trace that cannot be scored is set aside, with the reason."""

    def skipped(outcome: Outcome, reason: str | None = None) -> Skipped:
        return Skipped(outcome, reason, trace.spans[0].resource.get("service.name", ""), len(trace.spans))

    try:
        check_parents(trace)
        run = read_stored_run(trace, config)
        if run is None:
            return skipped("not_run", "it has no model call and no tool call")
        if run.replay:
            return skipped("replay")
        check_times(run, known.last_arrived)
        check_tokens(run, trace)
        graded = grade([run], config)
        graded.scores.clear()  # these are outside scores, which are stored apart
        columns = insert_columns(graded_row(graded, known.weight))
        orjson.dumps(columns)  # a row that cannot be written must fail here, and not fail its whole batch
        return GradedRun(
            columns,
            turn_shares(graded)[run.trace_id].columns(graded),
            search_line(run, known.first_arrived),
            call_links(run, known.first_arrived),
            run.only_model_calls,
            run.outside_scores,
            graded if known.has_checks or run.session_id else None,
        )
    except Exception as error:
        return skipped("set_aside", reason_for(error))

"""A production run as a golden case."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import ValidationError

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.queries.conversations import traces_of_task
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.verdicts import list_reviews, verdicts_of_runs
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.web.app_state import AppState, InjectedState, TraceId
from tracegrade_collector.web.trace_reader import InjectedReader, TraceReader
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.suite.loading import task_json
from tracegrade_scorers.suite.promote import PromoteOptions, promote

router = APIRouter()

NameList = Annotated[list[str] | None, Query(max_length=200)]


@router.get("/api/runs/{trace_id}/case")
def case(
    state: InjectedState,
    reader: InjectedReader,
    trace_id: TraceId,
    conversation: Annotated[bool, Query(description="All its turns, as a scenario")] = False,
    until_turn: Annotated[int | None, Query(ge=1)] = None,
    expect: NameList = None,
    forbid: NameList = None,
    replace: Annotated[list[str] | None, Query(description="More personal data", max_length=200)] = None,
) -> Response:
    """The suite file that `tracegrade promote` writes, with personal data replaced. An empty `expect` means no tool."""
    trace_id = trace_id.lower()
    runs = _runs(state, reader, [trace_id])
    if not runs:
        raise HTTPException(404, "the trace is not known, is no run, or its spans are no longer kept")
    if session := runs[0].session_id:
        others = set(traces_of_task(state.database, runs[0].service or "", session, trace_id)) - {trace_id}
        runs += _runs(state, reader, list(others))
    expected = None if expect is None else [tool for tool in expect if tool.strip()]
    options = PromoteOptions(
        conversation, until_turn, expected, forbid or (), replace or (), _failed_reviews(state, trace_id)
    )
    try:
        task = promote(grade(runs, state.config), trace_id, options)
    except (TracegradeError, RecursionError) as error:
        raise HTTPException(422, str(error)) from error
    except ValidationError as error:
        raise HTTPException(422, f"the run makes no valid case: {error.errors()[0]['msg']}") from error
    return Response(task_json(task).encode(errors="replace"), media_type="application/json")


def _failed_reviews(state: AppState, trace_id: str) -> list[str]:
    if verdicts_of_runs(state.database, [trace_id]).get(trace_id, True):
        return []
    reviews = list_reviews(state.database, RunFilter(), trace_id)
    return [review["note"] or "" for review in reviews if review["passed"] is False]


def _runs(state: AppState, reader: TraceReader, trace_ids: list[str]) -> list[Run]:
    arrived = look_up(state.database, trace_ids)
    if not reader.can_read(arrived):
        raise HTTPException(413, "it is too large to be read at once")
    with reader.whole(arrived) as traces:
        return [run for trace in traces.values() if trace.spans and (run := read_run(trace, state.config))]

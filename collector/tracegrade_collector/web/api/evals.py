"""Reports of golden replays, so that CI and production stand on one time line."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from tracegrade_collector.store.results.evals import add_eval, get_eval, list_evals
from tracegrade_collector.web.app_state import InjectedState
from tracegrade_scorers.gate.case_changes import CaseChanges, case_changes
from tracegrade_scorers.gate.finished_reports import FinishedReport
from tracegrade_scorers.reports.runs.transcript import Transcript

router = APIRouter(tags=["evals"])

EvalLabel = Annotated[str | None, Field(max_length=500)]


class PostedReport(BaseModel):
    model_config = ConfigDict(extra="allow")

    passed: bool | None
    runs: Annotated[int | None, Field(ge=0, lt=2**32)] = None
    metrics: dict[str, Any]


class PostedEval(BaseModel):
    model_config = ConfigDict(extra="forbid")

    report: PostedReport
    suite: EvalLabel = None
    service: EvalLabel = None
    agent: EvalLabel = None
    version: EvalLabel = None
    commit: EvalLabel = None
    branch: EvalLabel = None
    time: AwareDatetime | None = None
    shown_runs: Annotated[dict[str, Transcript] | None, Field(description="The runs that its page opens")] = None


@router.post("/api/evals")
def post_eval(state: InjectedState, posted: PostedEval) -> dict[str, str]:
    labels = {name: value or "" for name, value in posted.model_dump(exclude={"report", "time", "shown_runs"}).items()}
    labels["service"] = labels["service"] or state.principal.narrowing.service
    seconds = posted.time.timestamp() if posted.time else state.clock()
    if not 0 <= seconds * 1e9 < 2**63:
        raise HTTPException(400, "time: out of range")
    time_ns = round(seconds * 1000) * 10**6
    try:
        return {"id": add_eval(state.database, labels, posted.report.model_dump(), time_ns, posted.shown_runs)}
    except TypeError as error:
        raise HTTPException(400, f"report: {error}") from error


@router.get("/api/evals")
def evals(
    state: InjectedState,
    suite: str | None = None,
    service: str | None = None,
    agent: str | None = None,
    branch: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> dict[str, Any]:
    """Newest first, without their reports."""
    given = {"suite": suite, "service": service, "agent": agent, "branch": branch}
    return {"evals": list_evals(state.database, {k: v for k, v in given.items() if v}, limit, offset)}


@router.get("/api/evals/{eval_id}")
def one_eval(state: InjectedState, eval_id: str) -> dict[str, Any]:
    if found := get_eval(state.database, eval_id):
        return found
    raise HTTPException(404, "no such eval")


@router.get("/api/evals/{eval_id}/changes")
def changes(state: InjectedState, eval_id: str, against: str) -> CaseChanges:
    """The cases whose success, or definition, differs from that in the eval with the id `against`."""
    try:
        before, after = (FinishedReport.model_validate(one_eval(state, one)["report"]) for one in (against, eval_id))
    except ValidationError as error:
        raise HTTPException(422, "one of the reports does not list its cases") from error
    return case_changes(before, after)

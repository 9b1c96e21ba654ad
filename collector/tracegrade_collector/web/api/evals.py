"""Reports of golden replays, so that CI and production stand on one time line."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from tracegrade_collector.store.results.evals import add_eval, get_eval, list_evals
from tracegrade_collector.web.app_state import InjectedState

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


@router.post("/api/evals")
def post_eval(state: InjectedState, posted: PostedEval) -> dict[str, str]:
    labels = {name: value or "" for name, value in posted.model_dump(exclude={"report", "time"}).items()}
    seconds = posted.time.timestamp() if posted.time else state.clock()
    if not 0 <= seconds * 1e9 < 2**63:
        raise HTTPException(400, "time: out of range")
    try:
        return {"id": add_eval(state.database, labels, posted.report.model_dump(), round(seconds * 1000) * 10**6)}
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

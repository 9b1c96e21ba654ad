"""Random draws of tasks for review."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

import anyio
from fastapi import APIRouter, HTTPException, Path, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from tracegrade_collector.store.queries.runs import RunFilter, get_runs
from tracegrade_collector.store.reviews.queues import (
    NothingToDraw,
    Queue,
    QueueSummary,
    draw_queue,
    get_queue,
    list_queues,
)
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.web.api.csv_files import CsvResponse, csv_file
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.scope import Filter, run_filter
from tracegrade_collector.web.app_state import AppState, InjectedState

router = APIRouter(tags=["reviews"], responses=FAULTS)

QueueId = Annotated[str, Path(max_length=100)]
_FILTERS = {name: kind for name, kind in get_type_hints(run_filter).items() if name not in ("state", "return")}
_LISTS = {name for name, kind in _FILTERS.items() if any(get_origin(part) is list for part in get_args(kind))}
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class _Size(BaseModel):
    """The filters are those of `GET /api/runs`, given here or in the address."""

    model_config = ConfigDict(extra="forbid")

    size: int = Field(50, ge=1, le=2000)


if TYPE_CHECKING:
    Draw = _Size
else:
    _fields = {
        name: (Annotated[kind, _ONE_OR_MORE] if name in _LISTS else kind, None) for name, kind in _FILTERS.items()
    }
    Draw = create_model("Draw", __base__=_Size, __doc__=inspect.getdoc(_Size), **_fields)


@router.post("/api/review-queues")
async def post_queue(state: InjectedState, request: Request, in_address: Filter, asked: Draw) -> Queue:
    """Draws tasks at random, flagged ones more often. There are fewer than `size` if no more are left to review."""
    where, given = in_address, request.query_params
    if in_body := asked.model_dump(exclude={"size"}, exclude_none=True):
        others: dict[str, Any] = {name: given.getlist(name) if name in _LISTS else given[name] for name in given}
        filters = Draw.model_validate({name: others[name] for name in others.keys() & _FILTERS} | in_body)
        where = await run_filter(state, **filters.model_dump(exclude={"size"}, exclude_none=True))
    return await anyio.to_thread.run_sync(_draw, state, where, asked.size)


def _draw(state: AppState, where: RunFilter, size: int) -> Queue:
    try:
        return queue(state, draw_queue(state.database, where, size, int(state.clock() * 1000)))
    except NothingToDraw as error:
        raise HTTPException(409, str(error)) from error


@router.get("/api/review-queues")
def queues(state: InjectedState) -> dict[str, list[QueueSummary]]:
    """The latest 50, newest first."""
    return {"queues": list_queues(state.database, 50)}


@router.get("/api/review-queues/{queue_id}.csv", response_class=CsvResponse, status_code=200)
def queue_as_csv(state: InjectedState, request: Request, queue_id: QueueId) -> CsvResponse:
    """The tasks still to be reviewed, as a file to fill in and import."""
    waiting = [item["trace_id"] for item in queue(state, queue_id)["items"] if not item["done"]]
    runs = get_runs(state.database, look_up(state.database, waiting))
    page = f"{request.base_url}review/{queue_id}?task="
    rows = ([id, "", "", "", queue_id, runs[id]["input"] if id in runs else "", page + id] for id in waiting)
    return csv_file("review-queue.csv", [["trace_id", "reviewer", "passed", "note", "queue", "request", "page"], *rows])


@router.get("/api/review-queues/{queue_id}")
def queue(state: InjectedState, queue_id: QueueId) -> Queue:
    """Its tasks, in the order in which to review them."""
    if found := get_queue(state.database, queue_id.lower()):
        return found
    raise HTTPException(404, "no such queue")

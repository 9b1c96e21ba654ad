"""People's verdicts on tasks."""

from collections.abc import Mapping
from typing import Annotated

import anyio
from fastapi import APIRouter, Body, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Discriminator, Field, StrictBool, StringConstraints, Tag, ValidationError

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import decode_text
from tracegrade_collector.common.principals import Forbidden
from tracegrade_collector.store.reviews.queues import drawn_by, is_wider
from tracegrade_collector.store.reviews.verdicts import NewReview, Review, Task, add_reviews, list_reviews, tasks_with
from tracegrade_collector.web.api.csv_files import CsvResponse, csv_file
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.review_files import read_reviews
from tracegrade_collector.web.api.scope import Filter
from tracegrade_collector.web.app_state import AppState, InjectedState

router = APIRouter(tags=["reviews"], responses=FAULTS)

MOST_AT_ONCE = 10_000
HexId = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{32}$", to_lower=True)]
Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class PostedReview(BaseModel):
    model_config = ConfigDict(extra="forbid")

    trace_id: HexId = Field(description="Of any run of the task")
    reviewer: Reviewer | None = Field(None, description="With a named token, the token's name is used instead")
    passed: StrictBool | None = Field(description="Whether the agent did the task; null to skip it")
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)] | None = None
    queue: Annotated[str, StringConstraints(max_length=100, to_lower=True)] | None = None


Posted = Annotated[
    Annotated[PostedReview, Tag("review")]
    | Annotated[list[PostedReview], Field(max_length=MOST_AT_ONCE), Tag("reviews")],
    Discriminator(lambda body: "reviews" if isinstance(body, list) else "review"),
]


@router.post("/api/reviews")
def post_reviews(state: InjectedState, reviews: Annotated[Posted, Body()]) -> dict[str, int]:
    """One review or a list, stored whole or not at all. Each reviewer's latest review of a task counts."""
    if isinstance(reviews, list):
        return {"stored": _store(state, {f"review {number}": review for number, review in enumerate(reviews, 1)})}
    return {"stored": _store(state, {"the review": reviews})}


@router.delete("/api/reviews")
def withdraw_review(state: InjectedState, trace_id: HexId, reviewer: Reviewer | None = None) -> dict[str, int]:
    """Takes a reviewer's verdict on a task back. The earlier rows are kept, and no longer count."""
    _check_not_posing(state, reviewer, "the review")
    reviewer = _reviewer(state, reviewer, "the review")
    task = _task(tasks_with(state.database, [trace_id]), trace_id, "the review")
    add_reviews(state.database, [NewReview(task, reviewer, withdrawn=True)], int(state.clock() * 1e9))
    return {"stored": 1}


@router.get("/api/reviews")
def reviews(state: InjectedState, where: Filter, trace_id: HexId | None = None) -> dict[str, list[Review]]:
    """Each reviewer's latest review of the tasks that match, or of the task that has this run. Oldest first."""
    return {"reviews": list_reviews(state.database, where, trace_id)}


@router.get("/api/reviews.csv", response_class=CsvResponse, status_code=200)
def reviews_as_csv(state: InjectedState, where: Filter) -> CsvResponse:
    """The same as a file, which can be imported again."""
    rows = (
        {**review, "passed": "skip" if review["passed"] is None else review["passed"]}.values()
        for review in list_reviews(state.database, where)
    )
    return csv_file("reviews.csv", [Review.__annotations__, *rows])


@router.post("/api/reviews.csv")
async def import_reviews(
    state: InjectedState,
    request: Request,
    reviewer: Annotated[Reviewer | None, Query(description="For the rows that name none")] = None,
) -> dict[str, int]:
    """The body is a file with the columns trace_id and passed, and maybe reviewer, note and queue."""
    return await anyio.to_thread.run_sync(_import, state, await request.body(), reviewer)


def _import(state: AppState, body: bytes, reviewer: str | None) -> dict[str, int]:
    posted, unanswered = {}, 0
    reviewer = state.principal.name if state.principal.is_named else reviewer
    try:
        for place, fields in read_reviews(decode_text(body, "the file")):
            if fields is None:
                unanswered += 1
            elif not fields.setdefault("reviewer", reviewer):
                raise TracegradeError(f"{place}: it names no reviewer. Fill that column in, or give one for the file")
            else:
                posted[place] = _validated(fields, place)
                _check_not_posing(state, posted[place].reviewer, place)
            if len(posted) > MOST_AT_ONCE:
                raise TracegradeError(f"{place}: a file may hold {MOST_AT_ONCE:,} reviews at most")
    except Forbidden:
        raise
    except TracegradeError as error:
        raise HTTPException(400, str(error)) from error
    return {"stored": _store(state, posted), "unanswered": unanswered}


def _validated(fields: Mapping[str, object], place: str) -> PostedReview:
    try:
        return PostedReview.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "expected 32 hex digits" if fault["loc"] == ("trace_id",) else fault["msg"]
        raise TracegradeError(f"{place}: {fault['loc'][0]}: {cause}") from error


def _reviewer(state: AppState, given: str | None, place: str) -> str:
    if reviewer := state.principal.name if state.principal.is_named else given:
        return reviewer
    raise HTTPException(400, f"{place}: it names no reviewer")


def _check_not_posing(state: AppState, given: str | None, place: str) -> None:
    """For where taking the token's name instead would do something that was not meant."""
    if state.principal.is_named and given and given.lower() != state.principal.name.lower():
        raise Forbidden(f"{place}: it is by {given!r}, and this token reviews only as {state.principal.name!r}")


def _task(tasks: Mapping[str, Task], trace_id: str, place: str) -> Task:
    if trace_id not in tasks:
        raise HTTPException(404, f"{place}: the trace {trace_id} is not known, is not scored yet, or is no run")
    return tasks[trace_id]


def _store(state: AppState, posted: Mapping[str, PostedReview]) -> int:
    """`posted` is keyed by each review's place in the request."""
    database, masker = state.database, state.intake.masker
    tasks = tasks_with(database, {review.trace_id for review in posted.values()})
    queues = {review.queue for review in posted.values() if review.queue}
    drawn = drawn_by(database, queues) if queues else set()
    # Answering only one tenant's part of a wider draw would tilt everyone's estimate, so that counts as hand-picked.
    wider = {queue for queue in queues if state.principal.narrowing and is_wider(state.whole_store, database, queue)}
    reviews = []
    for place, review in posted.items():
        task, note = _task(tasks, review.trace_id, place), review.note or ""
        if review.queue and not any((review.queue, turn) in drawn for turn in task.trace_ids):
            raise HTTPException(400, f"{place}: no queue {review.queue!r} has drawn the task {task.trace_id}")
        note = masker.mask(note) if masker else note
        queue = "" if review.queue in wider else review.queue or ""
        reviews.append(NewReview(task, _reviewer(state, review.reviewer, place), review.passed, note, queue))
    add_reviews(database, reviews, int(state.clock() * 1e9))
    return len(reviews)

"""Verdicts from outside: user feedback, a business outcome."""

from typing import Annotated, Self

from fastapi import APIRouter, Body
from pydantic import AliasChoices, BaseModel, ConfigDict, Discriminator, Field, StrictBool, Tag, model_validator

from tracegrade_collector.store.results.outside_scores import add_outside_scores
from tracegrade_collector.web.app_state import InjectedState
from tracegrade_scorers.model.score import OutsideScore, Score
from tracegrade_scorers.reading.outside_scores import verdict_of_label

router = APIRouter(tags=["scores"])


class PostedScore(BaseModel):
    """`value` may be a number, a truth value or a label."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    trace_id: Annotated[str, Field(pattern="^[0-9a-fA-F]{32}$", validation_alias=AliasChoices("trace_id", "traceId"))]
    name: Annotated[str, Field(min_length=1, max_length=200)]
    value: StrictBool | float | Annotated[str, Field(max_length=200)] | None = None
    passed: bool | None = None
    label: Annotated[str | None, Field(max_length=200)] = None
    reason: Annotated[str | None, Field(max_length=10_000)] = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.value is None and self.passed is None and self.label is None:
            raise ValueError("give a value, passed or a label")
        return self

    def given_at(self, time_ns: int) -> OutsideScore:
        value, label = (None, self.value) if isinstance(self.value, str) else (self.value, self.label)
        implied = value if isinstance(value, bool) else verdict_of_label(label)
        passed = implied if self.passed is None else self.passed
        score = Score(None if value is None else float(value), passed, self.reason, label=label, source="api")
        return OutsideScore(self.trace_id.lower(), self.name, score, time_ns)


# With a plain union, an error would list why the body is neither.
Posted = Annotated[
    Annotated[PostedScore, Tag("score")] | Annotated[list[PostedScore], Tag("scores")],
    Discriminator(lambda body: "scores" if isinstance(body, list) else "score"),
]


@router.post("/api/scores")
def post_scores(state: InjectedState, scores: Annotated[Posted, Body()]) -> dict[str, int]:
    """One score or a list. The trace need not have arrived yet. A later score of the same name replaces an earlier."""
    posted = scores if isinstance(scores, list) else [scores]
    if masker := state.intake.masker:
        for score in posted:
            score.reason = score.reason and masker.mask(score.reason)
            score.label = score.label and masker.mask(score.label)
            score.value = masker.mask(score.value) if isinstance(score.value, str) else score.value
    now_ns = int(state.clock() * 1e9)
    verdicts = [score.given_at(now_ns + index) for index, score in enumerate(posted)]
    add_outside_scores(state.database, verdicts, now_ns // 10**6)
    return {"stored": len(verdicts)}

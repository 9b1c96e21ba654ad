"""What `GET /api/outcome` answers. What is not known is null, and money is in USD."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_scorers.statistics.agreement import Agreement

CheckKind = Literal["signal", "rule", "judge", "scorer", "outside"]


class Disagreement(TypedDict):
    trace_id: str
    flagged: Annotated[bool, Field(description="True for a false alarm, and false for a failure that it missed")]


class Accuracy(Agreement):
    checked: Annotated[bool, Field(description="At least 20 drawn reviews stand behind the figures")]
    hand_picked: Annotated[bool, Field(description="With no drawn review, the figures are from the others, and biased")]
    disagreements: Annotated[list[Disagreement], Field(description="With any review, drawn or not")]


class CheckVersion(Accuracy):
    version: Annotated[str | None, Field(description="It changes with the check's meaning, such as a judge's model")]
    tasks: Annotated[float, Field(description="Those that it gave a verdict on")]
    flagged: float


class CheckOutcome(CheckVersion):
    """`tasks` and `flagged` are of all its versions. The other figures are those of the newest."""

    name: str
    kind: CheckKind
    versions: list[CheckVersion]


class ReviewerPair(TypedDict):
    reviewers: list[str]
    tasks: Annotated[int, Field(description="Those that both have reviewed")]
    agreement: float
    kappa: float | None
    kappa_interval: list[float] | None
    disagreements: Annotated[list[str], Field(description="Trace ids")]


class FailureRate(TypedDict):
    tasks: float
    covered: Annotated[float, Field(description="The tasks that had a real chance of being drawn and reviewed")]
    reviewed: Annotated[int, Field(description="The drawn tasks that have a verdict")]
    failure_rate: Annotated[float | None, Field(description="Null below 20 drawn reviews, or a third of tasks covered")]
    low: Annotated[float | None, Field(description="A 95% interval. It allows for any outcome of tasks not covered")]
    high: float | None
    reviews_to_halve: Annotated[int | None, Field(description="About how many more would halve the interval")]
    flagged: Annotated[float, Field(description="The tasks with an error, a signal or a failed score")]
    error_rate: Annotated[float | None, Field(description="The share of tasks in which a run ended in an error")]
    cost_per_task: float | None
    unpriced_share: Annotated[float | None, Field(description="The share of tasks that the costs leave out")]
    cost_per_success: Annotated[float | None, Field(description="The cost of all tasks, over those that succeed")]
    cost_per_success_interval: list[float | None] | None


class VersionOutcome(FailureRate):
    version: str | None


class Outcome(FailureRate):
    headline: str
    notes: Annotated[list[str], Field(description="What the estimate leaves out, and how to improve it")]
    hand_picked: Annotated[int, Field(description="Reviewed tasks that were not drawn, and so are left out")]
    skipped: Annotated[int, Field(description="Tasks that every reviewer skipped")]
    versions: Annotated[list[VersionOutcome], Field(description="By service.version, the newest first")]
    checks: list[CheckOutcome]
    reviewers: list[ReviewerPair]

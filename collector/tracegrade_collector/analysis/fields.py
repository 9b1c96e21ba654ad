"""What the analysis routes answer, and the commands print. What is not known is null, and money is in USD."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict


class SpendFigures(TypedDict):
    runs: Annotated[float | None, Field(description="Null for a model or a tool, as are the figures of tasks")]
    tasks: Annotated[float | None, Field(description="Those whose first turn is in the group")]
    calls: float
    cost: Annotated[float | None, Field(description="Of the calls that have a price")]
    waste: float | None
    unpriced_share: Annotated[float | None, Field(description="The share of calls that `cost` leaves out")]
    cost_per_task: Annotated[float | None, Field(description="The mean cost of those tasks, with all their turns")]
    judged_tasks: NotRequired[Annotated[float, Field(description="Only with `success`, as are the next two")]]
    successful_tasks: NotRequired[float]
    cost_per_success: NotRequired[float | None]


class SpendRow(SpendFigures):
    name: Annotated[str | None, Field(description="With several groupings, their values joined by ` / `")]
    names: dict[str, str | None]
    failed_calls: Annotated[float | None, Field(description="Only for a model or a tool")]
    input_tokens: Annotated[float | None, Field(description="Only for a model, as are the next two")]
    cached_input_tokens: float | None
    output_tokens: float | None


class JudgeSpend(TypedDict):
    day: str
    name: str
    model: str | None
    calls: int | None
    cost: float


class SpendReport(TypedDict):
    success_judge: NotRequired[Annotated[str, Field(description="If `success` is a judge, whether it is checked")]]
    by: str
    rows: list[SpendRow]
    groups: int
    total: SpendFigures
    judges: Annotated[list[JudgeSpend], Field(description="In no other sum. Of the whole collector, in the period")]


class FindingError(TypedDict):
    error: str | None
    calls: float
    waste: float | None
    examples: list[str]


class Finding(TypedDict):
    title: str
    kind: Literal["tool_error", "model_error", "redundant", "run_error", "score", "cost_outlier", "signal"]
    tool: str | None
    model: str | None
    score: str | None
    error: str | None
    runs: float
    share: float
    impact: float
    waste: float | None
    waste_per_day: float | None
    unpriced_share: float | None
    examples: list[str]
    calls: NotRequired[Annotated[float, Field(description="Those that `share` counts")]]
    redundant_calls: NotRequired[float]
    loops: NotRequired[float]
    errors: NotRequired[list[FindingError]]
    cost: NotRequired[float | None]
    service: NotRequired[str]
    usual_cost: NotRequired[float]
    signal: NotRequired[Annotated[str, Field(description="`error` then has the first example's evidence")]]


class Findings(TypedDict):
    findings: list[Finding]
    days: float
    runs: float
    tasks: float
    cost: float | None
    waste: float | None
    unpriced_share: float | None


class Movement(TypedDict):
    before: float | None
    after: float | None
    change: float | None
    interval: Annotated[list[float] | None, Field(description="95%, of the change")]
    p_value: float | None


class ComparedMetric(Movement):
    name: str
    metric: Annotated[str, Field(description="The name that this figure has everywhere else")]
    verdict: Literal["worse", "better", "same", "unknown"]
    gated: bool
    judge: NotRequired[Annotated[str, Field(description="For a judge, whether it has been checked against reviews")]]
    unknown_share: float | None


_Ends = TypedDict("_Ends", {"from": str, "to": str})


class Transition(Movement, _Ends):
    shifted: bool


class Transitions(TypedDict):
    distance: Annotated[float | None, Field(description="0 for the same mix, and 1 for nothing in common")]
    shifted: bool
    changes: list[Transition]


class Side(TypedDict):
    name: NotRequired[str]
    tasks: float
    scored: int
    runs: float
    error_rate: float | None
    tool_error_rate: float | None


class Comparison(TypedDict):
    service: NotRequired[str | None]
    verdict: Literal["regressed", "passed", "inconclusive"]
    reason: str
    before: Side
    after: Side
    metrics: list[ComparedMetric]
    transitions: Transitions

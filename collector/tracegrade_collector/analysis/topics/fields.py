"""What /api/topics answers. Counts and means are weighted, so that they hold under sampling."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict


class TopicFigures(TypedDict):
    tasks: float
    task_share: float | None
    cost: Annotated[float | None, Field(description="Of all turns of the tasks that have a price")]
    cost_per_task: float | None
    unpriced_share: float | None
    error_rate: float | None
    signal_rate: Annotated[float | None, Field(description="The share of tasks with any signal")]
    signals: Annotated[dict[str, float], Field(description="How many tasks have each, the commonest first")]
    reviewed: Annotated[int, Field(description="Tasks with a verdict, drawn or picked by hand")]
    failed_reviews: int
    failure_rate: Annotated[float | None, Field(description="As in /api/outcome: null below 20 drawn reviews")]
    low: float | None
    high: float | None


class TopicExample(TypedDict):
    trace_id: str
    request: str


class Topic(TopicFigures):
    id: Annotated[str, Field(description="For the filter `topic`. It is the trace id of a typical task")]
    name: str
    examples: list[TopicExample]


class Topics(TypedDict):
    tasks: float
    examined: Annotated[int, Field(description="How many stored tasks the figures come from")]
    sampled: Annotated[bool, Field(description="Whether the period has more tasks than collector.topics.max_tasks")]
    topics: list[Topic]
    other: Annotated[TopicFigures, Field(description="Tasks whose request is too rare for a topic")]
    unrecorded: Annotated[TopicFigures, Field(description="Tasks whose request was not recorded, or has no words")]


class NearestCase(TypedDict):
    id: str
    similarity: float


class CoveredTopic(Topic):
    cases: Annotated[list[str], Field(description="The cases that resemble it, the nearest first")]
    nearest_case: NearestCase | None


class UncoveredShare(TypedDict):
    tasks: float
    task_share: float | None
    cost_share: float | None


class TopicCoverage(TypedDict):
    tasks: float
    examined: int
    sampled: bool
    uncovered: UncoveredShare
    topics: Annotated[list[CoveredTopic], Field(description="The uncovered ones first")]
    other: TopicFigures
    unrecorded: TopicFigures
    stale_cases: Annotated[list[str], Field(description="The cases that resemble no topic")]

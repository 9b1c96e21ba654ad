"""The fields of the run record, as `score --json` prints it and the API returns it. What is not known is null."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_scorers.model.graded import Cost, Flag
from tracegrade_scorers.model.run import ActionStatus
from tracegrade_scorers.model.signal import Signal, SignalName


class ActionRecord(TypedDict):
    tool: str
    arguments: Annotated[Any, Field(description="As parsed; in a list, long ones are JSON text that ends in `…`")]
    ok: Annotated[bool | None, Field(description="Null while the call is pending")]
    agent: str | None
    status: Annotated[ActionStatus, Field(description="Pending: it waits for approval, was interrupted or never ran")]
    hosted: Annotated[bool, Field(description="The model's provider runs the tool")]


class AgentShare(TypedDict):
    """An agent's own part of a run, without its sub-agents."""

    agent: str | None
    llm_calls: int
    actions: int
    retries: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    waste: float | None


class ScoreRecord(TypedDict):
    value: float | None
    passed: Annotated[bool | None, Field(description="Null if there is no verdict")]
    reason: str | None
    label: NotRequired[Annotated[str, Field(description="There only if the score was given with one")]]
    status: NotRequired[Annotated[Literal["pending"], Field(description="There only until the scorer has answered")]]
    scorer_failed: NotRequired[Annotated[bool, Field(description="There only if the scorer raised or ran out of time")]]


class RunRecord(TypedDict):
    """Money is in USD."""

    schema_version: int
    trace_id: str
    service: str | None
    version: str | None
    environment: str | None
    agent: str | None
    session_id: str | None
    user: str | None
    tenant: str | None
    metadata: dict[str, str]
    complete: Annotated[bool, Field(description="False if a span's parent is missing")]
    ok: Annotated[bool | None, Field(description="About the root span; null if it never arrived")]
    error: str | None
    input: str | None
    output: str | None
    started_at: Annotated[str | None, Field(json_schema_extra={"format": "date-time"})]
    duration_ms: float | None
    llm_calls: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    actions: list[ActionRecord]
    path: list[str]
    retries: int
    identical_retries: int
    repeated_calls: int
    loops: int
    human_interventions: int
    flags: list[Flag]
    signals: list[Signal]
    unchecked_signals: Annotated[list[SignalName], Field(description="Those that could be neither found nor ruled out")]
    cost: Cost
    agents: list[AgentShare]
    scores: dict[str, ScoreRecord]
    trace_ids: NotRequired[Annotated[list[str], Field(description="Only for a conversation of several runs")]]

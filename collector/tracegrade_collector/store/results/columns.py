"""The columns of `run_rows` and `task_rows`. A test compares them with a migrated store."""

from typing import Literal, NotRequired, TypedDict

from tracegrade_scorers.model.graded import Flag, SideKind, WasteKind, WastePart
from tracegrade_scorers.model.score import Source, Status
from tracegrade_scorers.model.signal import SignalName

# What scoring made of a trace. "echo" repeats another trace's model call; "empty" is a conversation with no run left.
Outcome = Literal["run", "not_run", "replay", "echo", "sampled_out", "set_aside", "empty"]


class StepRow(TypedDict):
    turn: int
    kind: Literal["model", "tool"]
    span_id: str
    step_agent: str
    tool: str
    model: str
    provider: str
    arguments: str | None
    ok: bool | None
    error: str | None
    offset_ms: float | None
    duration_ms: float | None
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    waste: float | None
    waste_kind: WasteKind | Literal[""]
    retry: bool
    repeated: bool
    redundant: bool
    loop: bool


class WasteRow(TypedDict):
    kind: WastePart
    model: str
    provider: str
    tool: str
    cause: str | None
    amount: float
    calls: int
    loop: bool


class SideRow(TypedDict):
    kind: SideKind
    model: str
    provider: str
    calls: int
    input_tokens: int | None
    cost: float | None


class ScoreRow(TypedDict):
    name: str
    scorer_version: str
    value: float | None
    passed: bool | None
    reason: str | None
    status: Status
    source: Source


class SignalRow(TypedDict):
    name: SignalName
    trace_id: str
    span_id: str | None
    evidence: str


class SignalColumns(TypedDict):
    signals: list[SignalName]  # each name once
    unchecked_signals: list[SignalName]
    signal_list: list[SignalRow]


STEP_FIELDS = tuple(StepRow.__annotations__)
SCORE_FIELDS = tuple(ScoreRow.__annotations__)


class CostColumns(TypedDict):
    cost_total: float | None
    cost_input: float | None
    cost_output: float | None
    cost_ideal: float | None
    cost_waste: float | None
    cost_ratio: float | None
    cost_retry: float | None
    cost_failed_tool: float | None
    cost_redundant: float | None
    cost_carried: float | None
    cost_source: str | None
    cost_priced: float
    cost_unpriced_calls: int
    cost_estimate: float | None
    cost_unknown_reason: str | None
    cost_embeddings: float | None
    cost_hosted_tools: float | None


class GradedRow(CostColumns, SignalColumns):
    """What grading says of a run or a conversation. A name that is not known is the empty string."""

    trace_id: str
    started_at: str | None  # None where the spans have no times; the row is then stored with its arrival time
    service: str
    agent: str
    version: str
    environment: str
    session_id: str
    user: str
    tenant: str
    several_tenants: bool
    several_services: bool
    metadata: dict[str, str]
    weight: float
    complete: bool
    ok: bool | None
    error: str | None
    input: str | None
    output: str | None
    duration_ms: float | None
    spans: int
    llm_calls: int
    tool_calls: int
    failed_tool_calls: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    path: list[str]
    retries: int
    identical_retries: int
    repeated_calls: int
    loops: int
    human_interventions: int
    flags: list[Flag]
    details: str  # as JSON, the fields of the run record that have no column
    step_list: list[StepRow]
    side_calls: int
    side_list: list[SideRow]


class StoredRow(GradedRow):
    first_arrived_at: str
    revision: int
    outcome: Outcome
    score_list: list[ScoreRow]
    last_arrived_at: NotRequired[str]  # of a run
    waste_list: NotRequired[list[WasteRow]]  # of a run, as graded within its task
    cross_turn_retries: NotRequired[int | None]  # of a run
    part: NotRequired[int]  # of a conversation
    split_tenant: NotRequired[str]  # of a conversation whose session id several tenants use
    trace_ids: NotRequired[list[str]]  # of a conversation

"""The fields of `report.json`. What is not known is null, and money is in USD.

A stored report is rendered by later releases too, so a field that is added has to be `NotRequired`.
"""

from typing import Any, Literal, NotRequired, TypedDict

DEFAULT_FOLDER = "tracegrade-report"

Verdict = Literal["passed", "failed", "inconclusive"]
CostPart = Literal["total", "input", "output", "ideal", "waste", "retry", "failed_tool", "redundant", "carried"]
Rate = Literal["accuracy", "critical_accuracy", "reliability", "path_consistency", "scenario_success_rate"]
Interval = list[float]  # the two ends of a 95% interval
PartialCredit = dict[str, float | None]  # for tools, order and entities


class MeanCost(TypedDict):
    total: float | None
    input: float | None
    output: float | None
    ideal: float | None
    waste: float | None
    retry: float | None
    failed_tool: float | None
    redundant: float | None
    carried: float | None
    ratio: float | None


class SuiteCost(MeanCost):
    cases: MeanCost | None
    scenarios: MeanCost | None
    per_10000_tasks: float | None
    spent: float
    estimate: float | None
    unpriced_runs: int
    unknown_reason: str | None


class PathCount(TypedDict):
    path: list[str]
    runs: int
    successes: int


class PathVariant(PathCount):
    share: float


class Call(TypedDict):
    """A tool call that was expected, or one that was made. Only the latter has `ok`."""

    tool: str
    arguments: NotRequired[Any]
    ok: NotRequired[bool | None]


class PassingRun(TypedDict):
    """The run of the same case that stays with a failing one the longest."""

    trace_id: str
    from_baseline: bool
    difference: str


class FailureExample(TypedDict):
    runs: int
    identical_runs: NotRequired[int]  # those of them with the example's very reasons and path
    trace_id: str
    trace_ids: NotRequired[list[str]]  # of all of them
    passing_run: NotRequired[PassingRun]
    turn: int | None
    first_wrong_step: int | None
    reasons: list[str]
    kinds: list[str]
    input: str | None
    output: str | None
    expected: list[Call] | None
    actual: list[Call]


class CaseSummary(TypedDict):
    id: str
    tags: list[str]
    critical: bool
    must_pass: bool
    fingerprint: str | None
    expected_steps: int | None
    runs: int
    successes: int
    success_rate: float
    success_interval: Interval
    path_consistency: float
    reliability: float
    duration_ms: float | None
    duration_variance: float | None
    duration_stability: float | None
    pass_hat_k: dict[str, float]
    pass_at_k: dict[str, float]
    cost: MeanCost
    input_tokens: float | None
    output_tokens: float | None
    retries: float | None
    loops: int
    human_interventions: float | None
    quality_score: float | None
    partial_credit: PartialCredit
    flags: list[str]
    paths: list[PathVariant]
    failures: list[FailureExample]


class FailurePoint(TypedDict):
    turn: int | None
    step: int | None


class ScenarioSummary(CaseSummary):
    scenario_id: str
    success: bool
    human_baseline_ms: float | None
    speedup_over_human: float | None
    token_efficiency: float | None
    failure_point: FailurePoint | None


class SuiteMetrics(TypedDict):
    accuracy: float | None
    critical_accuracy: float | None
    reliability: float | None
    path_consistency: float | None
    scenario_success_rate: float | None
    cost_per_task: float | None
    cost_ratio: float | None
    cost_per_success: float | None
    human_interventions_per_scenario: float | None
    retries_per_task: float | None
    loops: int
    runs_with_loops: int
    p95_duration_ms: float | None


class GroupSummary(TypedDict):
    tasks: int
    success_rate: float | None
    success_interval: Interval | None
    reliability: float | None
    cost_per_task: float | None
    loops: int


class ScoreSummary(TypedDict):
    mean: float | None
    pass_rate: float | None
    errors: int


class Recovery(TypedDict):
    injected_faults: int
    runs: int
    success_rate: float | None


class RealTool(TypedDict):
    """A tool that really ran during a replay, and how often."""

    tool: str
    calls: int


class SignalSummary(TypedDict):
    runs: int
    unchecked_runs: int
    rate: float | None
    cases: list[str]
    evidence: str | None


class SuiteFigures(TypedDict):
    runs: int
    metrics: SuiteMetrics
    intervals: dict[Rate, Interval | None]
    partial_credit: PartialCredit
    pass_hat_k: dict[str, float | None]
    pass_at_k: dict[str, float | None]
    pass_hat_k_intervals: dict[str, Interval | None]
    cost: SuiteCost
    by_tag: dict[str, GroupSummary]
    by_expected_steps: dict[str, GroupSummary]
    by_model: dict[str, GroupSummary]
    models: NotRequired[list[str]]
    scores: dict[str, ScoreSummary]
    recovery: Recovery | None
    signals: NotRequired[dict[str, SignalSummary]]
    real_tools: NotRequired[list[RealTool]]
    cases: list[CaseSummary]
    scenarios: list[ScenarioSummary]


class Change(TypedDict):
    before: float | None
    after: float | None


class CostChange(Change):
    change: float | None


class DurationChange(CostChange):
    p_value: float | None


class CaseChange(TypedDict):
    id: str
    before: float
    after: float


class NewPath(PathVariant):
    id: str


class BaselineComparison(TypedDict):
    regression: bool
    p_value: float
    p_value_of_rise: float
    summary: str
    compared: int
    not_compared: list[str]
    success_rate: Change
    cost_per_task: CostChange
    duration_ms: NotRequired[DurationChange]
    loops: Change
    worse: list[CaseChange]
    better: list[CaseChange]
    new_paths: list[NewPath]


class GateResult(TypedDict):
    name: str
    threshold: float
    value: float | None
    passed: bool
    detail: str | None


class GatedFigures(SuiteFigures):
    gates: list[GateResult]
    baseline: BaselineComparison | None


class JudgeUsage(TypedDict):
    model: str | None
    calls: int
    cached: int
    cost: float | None


class Spend(TypedDict):
    """What the eval really paid, for the agent, the judges and the simulated users."""

    live_calls: int
    replayed_calls: int
    usd: float | None


class CassetteMiss(TypedDict):
    """The first request of a case that no recording fitted, and where it differs from the nearest one."""

    case: str | None
    iteration: int
    runs: int
    purpose: str
    cause: str
    place: str | None
    recorded: str | None
    sent: str | None


class CassetteUse(TypedDict):
    folder: str
    offline: bool
    oldest: str | None  # of the recordings that answered
    newest: str | None
    unused: int
    pruned: int
    misses: list[CassetteMiss]


EstimateSource = Literal["cassettes", "report", "one_pass", "nothing"]


class Estimate(TypedDict):
    """What `eval --estimate --json` prints."""

    runs: int
    live_runs: int  # those that recordings would not answer
    usd: float | None
    usd_without_cassettes: float | None
    duration_ms: float | None
    concurrency: int
    sources: dict[EstimateSource, int]  # the number of cases whose figures came from each
    paid_usd: float | None  # for the estimate itself


class PathMatchRate(TypedDict):
    runs: int
    matched: int
    rate: float | None


class Variant(TypedDict):
    """`metrics` is the variant's own. The other figures are over the cases that all variants share."""

    name: str
    passed: bool
    metrics: dict[str, Any]
    report: str  # its folder
    models: list[str]
    success_rate: float
    success_interval: Interval
    k: int
    pass_hat_k: float
    cost_per_success: float | None
    duration_ms: float | None
    signal_rate: float | None
    # Against the first variant, and corrected for the number of comparisons.
    success_p_value: float | None
    success_difference: Literal["better", "worse", "not shown"] | None
    duration_p_value: float | None
    beaten_by: list[str]


class Disagreement(TypedDict):
    id: str
    success_rates: list[float]  # in the order of the variants


class VariantComparison(TypedDict):
    variants: list[Variant]
    disagreements: list[Disagreement]
    notes: list[str]


class Heading(TypedDict):
    """What was evaluated, and how. `path_match` is for recorded runs, and the other optional fields for a replay."""

    suite: str
    agent: str | None
    started_at: str
    commit: str | None
    branch: str | None
    uncommitted: NotRequired[bool | None]
    narrowed: NotRequired[bool]  # only a part of the suite was chosen
    command: NotRequired[list[str]]
    runs_folder: NotRequired[str]
    collector_url: NotRequired[str]  # where the runs' spans are stored
    iterations: NotRequired[int]
    planned_runs: NotRequired[int]
    duration_ms: NotRequired[float]
    scorer_versions: NotRequired[dict[str, str]]
    judges: NotRequired[list[str]]  # the names among `scores`
    judge: NotRequired[JudgeUsage | None]
    spend: NotRequired[Spend]
    cassettes: NotRequired[CassetteUse | None]
    path_match: NotRequired[PathMatchRate]
    variants: NotRequired[list[Variant]]
    disagreements: NotRequired[list[Disagreement]]


class ReportData(Heading, GatedFigures):
    schema_version: int
    passed: bool
    verdict: Verdict
    reason: str
    exit_code: int
    partial: bool
    notes: list[str]
    service: str | None
    version: str | None


def tasks_in(figures: SuiteFigures) -> list[CaseSummary]:
    return [*figures["cases"], *figures["scenarios"]]

"""What a golden suite holds: cases, scenarios, stubs and thresholds."""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

from tracegrade._shared.config_file import plain_key
from tracegrade_scorers.checks.matching import MatchMode
from tracegrade_scorers.checks.matching_values import check_matchers, check_regex
from tracegrade_scorers.config.fields import Amount, Keyword, listed, no_boolean
from tracegrade_scorers.model.signal import SignalChoice


def _usable_matchers(arguments: dict[str, Any]) -> dict[str, Any]:
    check_matchers(arguments)
    return arguments


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(no_boolean)]
SignalKey = Annotated[SignalChoice, Keyword()]
ExpectedArguments = Annotated[dict[str, Any], AfterValidator(_usable_matchers)]


class SuiteModel(BaseModel):
    """Keys are camelCase, and are read in any letter case and with any separator."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = _aliases(cls)
        respelt = {known.get(plain_key(key), key): value for key, value in data.items()}
        if len(respelt) < len(data):
            raise ValueError("one key is given twice, in two spellings")
        respelt.pop("$schema", None)
        return respelt

    def to_document(self) -> Any:
        """As a person would write it in a suite file."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


@cache
def _aliases(model: type[SuiteModel]) -> dict[str, str]:
    return {plain_key(name): to_camel(name) for name in model.model_fields}


class ExpectedAction(SuiteModel):
    """A tool's name, or a tool with arguments that must be among the call's. With `mayFail`, trying is enough."""

    tool: Text
    arguments: ExpectedArguments | None = None
    may_fail: bool = False

    @model_serializer(mode="wrap")
    def _shortest(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return serialize(self) if self.arguments or self.may_fail else self.tool


ActionSpec = Annotated[
    ExpectedAction,
    BeforeValidator(
        lambda value: {"tool": value} if isinstance(value, str) else value, json_schema_input_type=str | ExpectedAction
    ),
]
CHECK_KINDS = ("contains", "not_contains", "equals", "regex", "action", "judge")


class ChecklistItem(SuiteModel):
    """One thing to check, and its weight in the quality score."""

    contains: Text | None = None
    not_contains: Text | None = None
    equals: Text | None = None
    regex: Annotated[str, AfterValidator(check_regex)] | None = None
    action: ActionSpec | None = None
    judge: Text | None = None
    weight: Annotated[float, Field(gt=0)] = 1

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in CHECK_KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(map(to_camel, CHECK_KINDS))}")
        return self


class Stub(SuiteModel):
    """What a tool gives in place of running. Stubs with the same arguments answer in turn, and the last one repeats."""

    arguments: ExpectedArguments | None = None
    result: Any = None
    error: Text | None = None

    @model_validator(mode="after")
    def _result_or_error(self) -> Self:
        if ("result" in self.model_fields_set) == (self.error is not None):
            raise ValueError("give either result or error")
        return self


Stubs = dict[str, Annotated[list[Stub], BeforeValidator(listed, json_schema_input_type=Stub | list[Stub])]]


class Expectations(SuiteModel):
    expected_actions: list[ActionSpec] | None = None
    match: Annotated[MatchMode, Keyword()] = "in_order"
    ignore_nested_calls: bool = False
    expected_entities: list[Text] = []
    entities_in: Annotated[Literal["anywhere", "arguments", "answer"], Keyword()] = "anywhere"
    expected_output: Text | None = None
    reference_answer: Text | None = None
    forbidden_actions: list[ActionSpec] = []
    max_calls: dict[str, Annotated[int, Field(ge=0)]] = {}
    max_cost: Amount | None = None

    def expects_something(self) -> bool:
        listed = self.expected_entities or self.expected_output or self.forbidden_actions or self.max_calls
        return bool(listed or self.reference_answer) or self.expected_actions is not None or self.max_cost is not None


class Task(Expectations):
    """What cases and scenarios have in common. A scenario's own expectations are about the whole conversation."""

    id: str = ""
    description: str | None = None
    checklist: list[ChecklistItem] = []
    min_quality: Share = 1
    history: list[dict[str, Any]] = []
    context: dict[str, Any] = {}
    tools: Stubs = {}
    strict_tools: bool = False
    forbidden_signals: Annotated[
        list[SignalKey], BeforeValidator(listed, json_schema_input_type=SignalKey | list[SignalKey])
    ] = []
    tags: list[Text] = []
    critical: bool = False
    must_pass: bool = False

    @property
    def needs_judge(self) -> bool:
        return bool(self.reference_answer) or any(check.judge for check in self.checklist)


class Case(Task):
    """One message to the agent, and what must hold of its run."""

    input: Text

    @property
    def messages(self) -> list[str]:
        """What the user says."""
        return [self.input]

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.expects_something() or self.checklist or self.forbidden_signals):
            raise ValueError("it expects nothing: add expectedActions, expectedOutput, referenceAnswer or checklist")
        return self


class Turn(Expectations):
    user: Text
    rescue: Text | None = None


class Scenario(Task):
    """A conversation: scripted `turns`, or a `goal` and `persona` for a simulated user."""

    turns: list[Turn] = []
    goal: Text | None = None
    persona: Text | None = None
    max_turns: Annotated[int, Field(gt=0)] = 10
    min_quality: Share = 0.8
    optimal_tokens: Annotated[int, Field(gt=0)] | None = None
    human_baseline_ms: Annotated[float, Field(gt=0)] | None = None

    @property
    def messages(self) -> list[str]:
        """What the user says, or else wants."""
        return [self.goal] if self.goal else [turn.user for turn in self.turns]

    @property
    def needs_judge(self) -> bool:
        return super().needs_judge or bool(self.goal) or any(turn.reference_answer for turn in self.turns)

    @model_validator(mode="after")
    def _can_be_played_and_fail(self) -> Self:
        if bool(self.turns) == bool(self.goal):
            raise ValueError("give either turns, or a goal for a simulated user")
        parts: list[Expectations] = [self, *self.turns]
        if not (
            self.goal or self.checklist or self.forbidden_signals or any(part.expects_something() for part in parts)
        ):
            raise ValueError("it expects nothing: add a checklist, or expectedActions to a turn")
        return self


class Thresholds(SuiteModel):
    """Each key is one gate on the point estimate, bounds included."""

    min_accuracy: Share | None = None
    min_reliability: Share | None = None
    max_cost_per_task: Amount | None = None
    min_scenario_success_rate: Share | None = None
    max_human_interventions_per_scenario: Amount | None = None
    min_success_rate: Share | None = None
    max_cost_ratio: Amount | None = None
    max_retries_per_task: Amount | None = None
    max_p95_duration_ms: Amount | None = None
    max_signal_rates: dict[SignalKey, Share] = {}
    block_deploy_on_failure: bool = True

    @field_validator("*", mode="before")
    @classmethod
    def _not_null(cls, value: object) -> object:
        if value is None:
            raise ValueError("has no value. To have no such gate, leave the key out")
        return value

    @property
    def limits(self) -> dict[str, float]:
        plain = self.model_dump(
            by_alias=True, exclude_none=True, exclude={"block_deploy_on_failure", "max_signal_rates"}
        )
        return plain | {signal_gate(name): limit for name, limit in self.max_signal_rates.items()}


def signal_gate(name: str) -> str:
    return f"maxSignalRates.{name}"


DEFAULT_LIMITS = {
    "minAccuracy": 0.85,
    "minReliability": 0.80,
    "maxCostPerTask": 0.05,
    "minScenarioSuccessRate": 0.80,
    "maxHumanInterventionsPerScenario": 0.2,
}

"""A run or a whole conversation with its retries, loops and cost worked out."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tracegrade_scorers.model.run import Action, ModelCall, Run, Step
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import ANY_SIGNAL, Signal, SignalName

Flag = Literal["loop", "stuck", "over_3x", "all_waste", "limit_exceeded"]
WasteKind = Literal["retry", "failed_tool", "redundant"]
WastePart = WasteKind | Literal["carried"]
SideKind = Literal["embeddings", "hosted_tool", "unread_request"]


@dataclass(slots=True)
class Cost:
    """USD. Where something billed has no price, only the fields from `source` to `unknown_reason` are set."""

    total: float | None = None
    input: float | None = None
    output: float | None = None
    ideal: float | None = None
    waste: float | None = None
    ratio: float | None = None
    retry: float | None = None
    failed_tool: float | None = None
    redundant: float | None = None
    carried: float | None = None
    source: str | None = None
    priced: float = 0.0  # the calls that do have a price
    unpriced_calls: int = 0
    estimate: float | None = None  # of the total, where that is unknown
    unknown_reason: str | None = None
    embeddings: float | None = None  # these two are parts of `input`
    hosted_tools: float | None = None


class SideCharge(NamedTuple):
    """What a provider bills beside the tokens of model calls. It is never waste."""

    kind: SideKind
    call: ModelCall  # for a hosted tool, the one in which the provider ran it
    cost: float | None
    tool: str = ""
    calls: int = 1


class WasteCharge(NamedTuple):
    """Waste that a step caused, with the model call that paid for it. That call may be in a later turn."""

    trace_id: str
    call: ModelCall
    part: WastePart
    amount: float


@dataclass(slots=True, eq=False)
class GradedStep:
    """For an action, `cost` is its share of the model call that asked for it, so sum one kind of step at a time.
    For a hosted tool it is the provider's fee.

    A model call's `waste` is all that it wasted. An action's is what it caused: asking for it, what ran below it,
    and carrying it in later prompts.
    """

    step: Step
    trace_id: str
    cost: float | None = None
    waste: float | None = None
    waste_kind: WasteKind | None = None
    retry: bool = False
    identical_retry: bool = False
    repeated: bool = False
    redundant: bool = False
    loop: bool = False
    charges: tuple[WasteCharge, ...] = ()


@dataclass(slots=True)
class Graded:
    runs: list[Run]  # in order of their start; one for a run, several for a conversation
    steps: list[GradedStep]
    cost: Cost
    llm_calls: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    retries: int
    identical_retries: int
    repeated_calls: int
    loops: int
    human_interventions: int
    flags: list[Flag]
    scores: dict[str, Score] = field(default_factory=dict)
    signals: list[Signal] = field(default_factory=list)
    unchecked_signals: list[SignalName] = field(default_factory=list)  # for lack of content, or of its language
    side_charges: list[SideCharge] = field(default_factory=list)

    @property
    def actions(self) -> list[Action]:
        return [each.step for each in self.steps if type(each.step) is Action]

    @property
    def duration_ms(self) -> float | None:
        """Of all its runs together, and unknown if that of one is."""
        durations = [run.duration_ms for run in self.runs]
        return None if None in durations else sum(filter(None, durations), 0.0)

    @property
    def tenant(self) -> str | None:
        """A conversation has at most one, but its first turn may not name it."""
        return next((run.tenant for run in self.runs if run.tenant), None)

    def signals_among(self, chosen: Collection[str]) -> list[Signal]:
        return [signal for signal in self.signals if signal.name in chosen or ANY_SIGNAL in chosen]

    def unchecked_among(self, chosen: Collection[str]) -> list[SignalName]:
        return [name for name in self.unchecked_signals if name in chosen or ANY_SIGNAL in chosen]

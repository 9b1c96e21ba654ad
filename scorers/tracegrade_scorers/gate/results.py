"""The outcome of playing one case or scenario once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tracegrade_scorers.model.graded import Cost, Graded
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import ANY_SIGNAL, Signal

TaskKind = Literal["case", "scenario"]


@dataclass(slots=True)
class Miss:
    """An expectation that did not hold. `step` counts the turn's calls from 1. `unknown`: it could not be checked."""

    kind: str
    message: str
    step: int | None = None
    unknown: bool = False


@dataclass(slots=True)
class Failure:
    """Where a run first went wrong, with enough to see why."""

    misses: list[Miss]
    input: str | None
    output: str | None
    expected: list[Any] | None
    actions: list[Action]
    turn: int | None = None

    @property
    def step(self) -> int | None:
        return min((miss.step for miss in self.misses if miss.step), default=None)


@dataclass(slots=True)
class Attempt:
    success: bool
    path: tuple[str, ...] = ()
    duration_ms: float | None = None
    cost: Cost = field(default_factory=Cost)
    llm_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    retries: int = 0
    loops: int = 0
    human_interventions: int = 0
    flags: Sequence[str] = field(default_factory=list)
    trace_id: str = ""
    model: str | None = None
    failure: Failure | None = None
    # It failed, but perhaps not by its own fault.
    undecided: Literal["outage", "unknown", "budget", "unrecorded"] | None = None
    quality: float | None = None
    credit: dict[str, float] = field(default_factory=dict)
    scores: dict[str, Score] = field(default_factory=dict)
    injected_faults: int = 0
    real_calls: Mapping[str, int] = field(default_factory=dict)  # by tool: those that no stub answered
    service: str | None = None
    version: str | None = None
    models: Sequence[str] = ()  # `model` is that of the first call
    signals: Sequence[Signal] = ()
    unchecked_signals: Sequence[str] = ()
    paid: Cost | None = None  # where recordings made that less than `cost`

    def shows(self, signal: str) -> bool | None:
        """None where the signal could not be checked."""
        if any(signal in (ANY_SIGNAL, each.name) for each in self.signals):
            return True
        return None if any(signal in (ANY_SIGNAL, name) for name in self.unchecked_signals) else False


def attempt_of(graded: Graded, success: bool) -> Attempt:
    runs = graded.runs
    return Attempt(
        success,
        tuple(tool for run in runs for tool in run.path),
        graded.duration_ms,
        graded.cost,
        graded.llm_calls,
        graded.input_tokens,
        graded.output_tokens,
        graded.retries,
        graded.loops,
        graded.human_interventions,
        graded.flags,
        runs[0].trace_id,
        next((call.model for run in runs for call in run.model_calls if call.model), None),
        service=runs[0].service,
        version=runs[0].version,
        models=list(dict.fromkeys(call.model for run in runs for call in run.model_calls if call.model)),
        signals=graded.signals,
        unchecked_signals=graded.unchecked_signals,
    )


@dataclass
class CaseResults:
    """A case or scenario with its attempts so far."""

    id: str
    kind: TaskKind = "case"
    attempts: list[Attempt] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    critical: bool = False
    must_pass: bool = False
    expected_steps: int | None = None
    optimal_tokens: int | None = None
    human_baseline_ms: float | None = None
    fingerprint: str | None = None  # of its definition

    @property
    def successes(self) -> int:
        return sum(attempt.success for attempt in self.attempts)

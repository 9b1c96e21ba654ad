"""A signal is a fact about a task that needs no label, no reference and no model. It is no verdict."""

from dataclasses import dataclass
from typing import Final, Literal

SignalName = Literal[
    "unrecovered_failure",
    "unreported_failure",
    "ungrounded_id",
    "duplicate_write",
    "user_repeated",
    "gave_up",
    "cut_off",
]
# Each completes "In this task, ...".
MEANINGS: dict[SignalName, str] = {
    "unrecovered_failure": "a tool failed and nothing made it good",
    "unreported_failure": "a tool failed and the answer does not say so",
    "ungrounded_id": "the agent gave an identifier that it had not been given",
    "duplicate_write": "the same change was made twice",
    "user_repeated": "the user had to say the same thing again",
    "gave_up": "the answer is empty or only says that the agent cannot do it",
    "cut_off": "the agent was cut off before it had finished",
}
SIGNALS = tuple(MEANINGS)
ANY_SIGNAL: Final = "any"
SignalChoice = Literal[SignalName, "any"]


@dataclass(frozen=True, slots=True)
class Signal:
    name: SignalName
    trace_id: str
    span_id: str | None  # of the step concerned
    evidence: str


def why_unchecked(name: str) -> str:
    return f"{name} could not be checked: content is missing or cut, or in a language that the signals do not know"

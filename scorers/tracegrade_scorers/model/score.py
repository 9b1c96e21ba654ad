"""What a check, or someone outside, says about a run."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

Status = Literal["ok", "unknown", "error", "timeout", "pending"]
# One of our checks gave it; or it came as a span event, as a log record or through the API.
Source = Literal["scorer", "trace", "log", "api"]


@dataclass(slots=True)
class Score:
    """`passed` is None when the scorer gives no verdict or could not reach one.

    A scorer sets `value`, `passed` and `reason`. Tracegrade fills in the rest.
    """

    value: float | None = None
    passed: bool | None = None
    reason: str | None = None
    _: KW_ONLY
    label: str | None = None
    status: Status = "ok"
    source: Source = "scorer"
    version: str = ""

    def __post_init__(self) -> None:
        if self.status == "ok" and self.value is None and self.passed is None and self.label is None:
            self.status = "unknown"


def error_score(cause: str | BaseException, status: Literal["error", "timeout"] = "error") -> Score:
    """The score of a check that raised, crashed or ran out of time."""
    text = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    return Score(reason=f"error: {text}", status=status)


def is_broken(score: Score) -> bool:
    return score.status in ("error", "timeout")


@dataclass(frozen=True, slots=True)
class OutsideScore:
    """A score that the application gave. Of those with the same trace and name, the one given last counts."""

    trace_id: str
    name: str
    score: Score
    given_ns: int
    response_id: str = ""  # names the model call where the trace is not known

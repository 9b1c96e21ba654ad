"""The user's own scorers. They see a graded run and nothing of a case, so they work on production runs too."""

import asyncio
import hashlib
import inspect
import math
import numbers
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, overload

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.checks.user_code import load_object
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.grading.turns import turns_of
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Action, ActionStatus, ChatMessage, ModelCall, status_of
from tracegrade_scorers.model.score import Score, error_score
from tracegrade_scorers.model.signal import Signal
from tracegrade_scorers.time_limit import TimedOut, TimeLimiter


@dataclass(frozen=True, slots=True)
class ActionView:
    tool: str
    arguments: Any
    ok: bool | None
    result: str | None
    error: str | None
    hosted: bool = False

    @property
    def status(self) -> ActionStatus:
        return status_of(self.ok)


@dataclass(frozen=True, slots=True)
class ModelCallView:
    model: str | None
    ok: bool
    error: str | None
    text: str | None
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    actions: tuple[ActionView, ...]  # those that it asked for


@dataclass(frozen=True, slots=True)
class RunView:
    """What a scorer is given: a run, or a whole conversation with its first input and last output."""

    input: str
    output: str
    ok: bool
    actions: tuple[ActionView, ...]
    path: list[str]
    cost: float | None
    duration_ms: float | None
    llm_calls: int
    input_tokens: int | None
    output_tokens: int | None
    retries: int
    loops: int
    human_interventions: int
    metadata: dict[str, str]
    messages: tuple[ChatMessage, ...] = ()
    model_calls: tuple[ModelCallView, ...] = ()
    signals: tuple[Signal, ...] = ()


def view_of(graded: Graded) -> RunView:
    runs = graded.runs
    views = {a: ActionView(a.tool, a.arguments, a.ok, a.result, a.error, a.hosted) for a in graded.actions}
    actions = tuple(views.values())
    asked: dict[ModelCall | None, list[ActionView]] = defaultdict(list)
    for action, view in views.items():
        asked[action.asked_by].append(view)
    return RunView(
        input=runs[0].input or "",
        output=runs[-1].output or "",
        ok=all(run.ok is not False for run in runs),
        actions=actions,
        path=[action.tool for action in actions],
        cost=graded.cost.total,
        duration_ms=graded.duration_ms,
        llm_calls=graded.llm_calls,
        input_tokens=graded.input_tokens,
        output_tokens=graded.output_tokens,
        retries=graded.retries,
        loops=graded.loops,
        human_interventions=graded.human_interventions,
        metadata={key: value for run in runs for key, value in run.metadata.items()},
        messages=tuple(_messages(graded)),
        model_calls=tuple(_call_view(call, asked[call]) for run in runs for call in run.model_calls),
        signals=tuple(graded.signals),
    )


def _call_view(call: ModelCall, actions: list[ActionView]) -> ModelCallView:
    model, usage = call.model or call.response_model, call.usage
    return ModelCallView(
        model, call.ok, call.error, call.text, call.finish_reason, usage.input, usage.output, (*actions,)
    )


def _messages(graded: Graded) -> Iterator[ChatMessage]:
    """What came before the first turn, then each turn. What sub-agents say among themselves is left out."""
    yield from graded.runs[0].history
    for turn in turns_of(graded.runs, graded.steps):
        said = [ChatMessage("user", turn.request)]
        for step in (each.step for each in turn.steps):
            if isinstance(step, Action) and step.parent is None:
                said.append(ChatMessage("tool", step.result or step.error or ""))
            elif isinstance(step, ModelCall) and step.parent is None and not (turn.answer and step.text == turn.answer):
                said.append(ChatMessage("assistant", step.text or ""))
        yield from (message for message in (*said, ChatMessage("assistant", turn.answer or "")) if message.text)


ScoreFunction = Callable[[RunView], Any]


@dataclass(frozen=True)
class Scorer:
    """What `@scorer` makes of a function. Calling it calls the function."""

    function: ScoreFunction
    name: str
    version: str

    def __call__(self, run: RunView) -> Any:
        return self.function(run)

    def score(self, graded: Graded) -> Score:
        """Never raises. A time limit is up to the caller."""
        try:
            result = self.function(view_of(graded))
            return _as_score(asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result)
        except (Exception, SystemExit) as error:
            return error_score(error)


class FunctionCheck(Check):
    """A scorer that was handed to a replay. It runs in the replay's own process, on each task as a whole."""

    kind = "scorer"

    def __init__(self, scorer: Scorer, limiter: TimeLimiter, timeout: float) -> None:
        super().__init__(scorer.name, scorer.version, "task", Selection())
        self._scorer, self._limiter, self._timeout = scorer, limiter, timeout

    def _score(self, graded: Graded) -> Score:
        try:
            return self._limiter.call(partial(self._scorer.score, graded), self._timeout)
        except TimedOut as error:
            return error_score(str(error), "timeout")


@overload
def scorer(function: ScoreFunction, /) -> Scorer: ...
@overload
def scorer(*, name: str | None = None, version: str | None = None) -> Callable[[ScoreFunction], Scorer]: ...
def scorer(
    function: ScoreFunction | None = None, /, *, name: str | None = None, version: str | None = None
) -> Scorer | Callable[[ScoreFunction], Scorer]:
    """Make a scorer of a function, sync or async, that takes a `RunView`.

    It returns a bool (a verdict), a number (a measure), either with a reason as a pair, a `Score`, or None where it
    does not apply. Without a `version`, a digest of its source is the version.
    """

    def wrap(function: ScoreFunction) -> Scorer:
        own_name = name or getattr(function, "__name__", type(function).__name__)
        return Scorer(function, str(own_name), _source_digest(function) if version is None else str(version))

    return wrap if function is None else wrap(function)


def load_scorer(spec: str) -> Scorer:
    """From `module:name` or `file.py:name`. A plain function is taken as if it were decorated."""
    found = load_object(spec)
    if not callable(found):
        raise TracegradeError(f"{spec}: a scorer is a function, not {type(found).__name__}")
    return found if isinstance(found, Scorer) else scorer(found)


async def _awaited(result: Awaitable[object]) -> object:
    return await result


def _as_score(result: Any) -> Score:
    reason = None
    if isinstance(result, tuple) and len(result) == 2:
        result, reason = result[0], str(result[1])
    if result is None:
        return Score(reason=reason)
    if isinstance(result, Score):
        value = result.passed if result.value is None else result.value
        return Score(_as_score(value).value, result.passed, result.reason)
    if type(result).__name__ in ("bool", "bool_"):  # NumPy has its own
        return Score(float(result), bool(result), reason)
    if isinstance(result, numbers.Real) and math.isfinite(result):
        return Score(float(result), None, reason)
    raise TypeError(f"a scorer returns a bool, a finite number or a Score, not {result!r:.60}")


def _source_digest(function: ScoreFunction) -> str:
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return "unversioned"
    return hashlib.sha256(source.encode()).hexdigest()[:8]

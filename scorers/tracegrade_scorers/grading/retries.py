"""Marks retries, and the failed first attempts that were never retried successfully."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tracegrade_scorers.model.graded import GradedStep
from tracegrade_scorers.model.run import Action, ModelCall

STUCK_FAILURES = 3
Marked = tuple[Action, GradedStep]


@dataclass(slots=True)
class _Effort:
    """A first attempt and its retries."""

    first: GradedStep
    made_good: bool = False


@dataclass(slots=True)
class _Outcome:
    action: Action  # the last attempt at one request
    effort: _Effort


def replies(steps: list[GradedStep]) -> Iterator[GradedStep | list[Marked]]:
    """The steps, with the actions of one model reply gathered into a list. A pending call has no outcome to judge."""
    parallel: list[Marked] = []
    for graded in steps:
        step = graded.step
        if type(step) is Action and step.ok is None:
            continue
        joins = (
            type(step) is Action
            and parallel
            and (step.reattempt or (step.asked_by and step.asked_by is parallel[0][0].asked_by))
        )
        if parallel and not joins:
            yield parallel
            parallel = []
        if type(step) is Action:
            parallel.append((step, graded))
        else:
            yield graded
    if parallel:
        yield parallel


def mark_retries(sequence: list[GradedStep | list[Marked]]) -> bool:
    """Returns whether a tool got stuck."""
    latest: dict[str, list[_Outcome]] = {}
    failed_calls: set[tuple[str | None, Action | None]] = set()
    failures_in_a_row: dict[str, int] = defaultdict(int)
    efforts: list[_Effort] = []
    stuck = False
    for item in sequence:
        if isinstance(item, list):
            outcomes: dict[str, list[_Outcome]] = {}
            for action, graded in item:
                _mark_action(action, graded, latest.get(action.tool), outcomes.setdefault(action.tool, []), efforts)
                failures_in_a_row[action.tool] += not action.ok
                if action.reattempt and not action.ok:
                    stuck = stuck or failures_in_a_row[action.tool] >= STUCK_FAILURES
            for tool, results in outcomes.items():
                if any(outcome.action.ok for outcome in results):
                    failures_in_a_row[tool] = 0
                stuck = stuck or failures_in_a_row[tool] >= STUCK_FAILURES
            latest.update(outcomes)
        elif type(call := item.step) is ModelCall and (failed_calls or not call.ok):
            item.retry = (call.agent, call.parent) in failed_calls
            (failed_calls.discard if call.ok else failed_calls.add)((call.agent, call.parent))
            if not call.ok:
                item.waste_kind = "retry"
    for effort in efforts:
        if not effort.made_good:
            effort.first.waste_kind = "failed_tool"
    return stuck


def _mark_action(
    action: Action, graded: GradedStep, before: list[_Outcome] | None, outcomes: list[_Outcome], efforts: list[_Effort]
) -> None:
    retried = outcomes.pop() if action.reattempt and outcomes else _retried(action, before) if before else None
    if retried:
        effort = retried.effort
        graded.retry, graded.waste_kind = True, "retry"
        graded.identical_retry = _same_arguments(action, retried.action)
    else:
        effort = _Effort(graded)
        efforts.append(effort)
    effort.made_good = effort.made_good or bool(action.ok)
    outcomes.append(_Outcome(action, effort))


def _retried(action: Action, before: list[_Outcome]) -> _Outcome | None:
    """Which of the tool's calls in its latest reply this one retries. Their order must not matter."""
    failed = [outcome for outcome in before if not outcome.action.ok and _came_before(outcome.action, action)]
    for outcome in failed:
        if _same_arguments(action, outcome.action):
            return outcome
    if not failed or any(outcome.action.ok and _same_arguments(action, outcome.action) for outcome in before):
        return None
    return min(failed, key=lambda outcome: (outcome.effort.made_good, outcome.action.arguments_key or ""))


def _came_before(failed: Action, action: Action) -> bool:
    """Sub-agents that run side by side know nothing of each other's failures, and neither do a call and its parent."""
    if (failed.agent, failed.parent) == (action.agent, action.parent):
        return True
    return failed.end_ns <= (action.asked_by or action).start_ns


def _same_arguments(one: Action, other: Action) -> bool:
    return one.arguments_key is not None and one.arguments_key == other.arguments_key

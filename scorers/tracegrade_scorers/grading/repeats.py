"""Marks repeated and redundant calls, and loops."""

from collections import defaultdict
from dataclasses import dataclass, field

from tracegrade_scorers.grading.retries import Marked
from tracegrade_scorers.model.graded import GradedStep
from tracegrade_scorers.model.run import Action, UserMessage

LOOP_REDUNDANT_CALLS = 2
LOOP_FAILURES = 3


@dataclass(slots=True)
class _History:
    """Of one tool with one set of arguments."""

    latest: Action
    epoch: int = -1  # how often the agent had learned something new by the end of that call
    results: set[str | None] = field(default_factory=set)
    suspects: list[GradedStep] = field(default_factory=list)  # redundant, unless this turn shows it was polling
    redundant: list[GradedStep] = field(default_factory=list)
    failures: dict[str | None, list[GradedStep]] = field(default_factory=lambda: defaultdict(list))


def mark_repeats(sequence: list[GradedStep | list[Marked]]) -> int:
    """Returns the number of loops."""
    calls = [(action.tool, action.arguments_key) for item in sequence if isinstance(item, list) for action, _ in item]
    if len(set(calls)) == len(calls):
        return 0
    histories: dict[tuple[str, str | None], _History] = {}
    suspected: list[_History] = []
    epoch = 0
    for item in sequence:
        if isinstance(item, list):
            learnt = [_note(action, graded, histories, suspected, epoch) for action, graded in item]
            epoch += any(learnt)
            for action, _ in item:
                _bring_up_to_date(action, histories, epoch)
        elif type(item.step) is UserMessage:
            epoch += 1
            _mark_redundant(suspected)
    _mark_redundant(suspected)
    return sum(map(_mark_loop, histories.values()))


def _note(
    action: Action,
    graded: GradedStep,
    histories: dict[tuple[str, str | None], _History],
    suspected: list[_History],
    epoch: int,
) -> bool:
    """Returns whether the call was a new successful one."""
    if action.arguments_key is None:
        return bool(action.ok)
    history = histories.get((action.tool, action.arguments_key))
    if history is None:
        history = histories[action.tool, action.arguments_key] = _History(action)
    else:
        graded.repeated = True
        before = history.latest
        if action.ok and before.ok and action.result_key is not None and action.result_key == before.result_key:
            if history.epoch == epoch and not action.repeatable and not graded.retry:
                history.suspects.append(graded)
                suspected.append(history)
        elif action.ok and action.result_key != before.result_key:
            history.suspects.clear()
    history.latest, history.epoch = action, epoch
    if not action.ok:
        history.failures[action.error].append(graded)
        return False
    is_new = action.result_key not in history.results
    history.results.add(action.result_key)
    return is_new


def _bring_up_to_date(action: Action | None, histories: dict[tuple[str, str | None], _History], epoch: int) -> None:
    """Calls made in parallel with a call, or by a sub-agent below it, do not lie between it and its repeat."""
    for _ in range(100):
        if action is None:
            return
        history = histories.get((action.tool, action.arguments_key))
        if history and history.latest is action:
            history.epoch = epoch
        action = action.parent


def _mark_redundant(suspected: list[_History]) -> None:
    for history in suspected:
        for graded in history.suspects:
            graded.redundant, graded.waste_kind = True, "redundant"
        history.redundant += history.suspects
        history.suspects.clear()
    suspected.clear()


def _mark_loop(history: _History) -> bool:
    looping = [step for steps in history.failures.values() if len(steps) >= LOOP_FAILURES for step in steps]
    if len(history.redundant) >= LOOP_REDUNDANT_CALLS:
        looping += history.redundant
    for graded in looping:
        graded.loop = True
    return bool(looping)

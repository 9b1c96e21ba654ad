"""Makes one action of a pending call and whatever later completes it, in the same run or in a later turn."""

from collections.abc import Sequence
from dataclasses import replace

from tracegrade_scorers.model.graded import GradedStep
from tracegrade_scorers.model.run import Action, Run


def steps_of(runs: Sequence[Run]) -> list[GradedStep]:
    """The runs are left as they are, because each is also graded by itself."""
    steps: list[GradedStep] = []
    waiting: list[tuple[Action, GradedStep]] = []
    for run in runs:
        for late in run.late_results if waiting else ():
            if found := _take(waiting, late):
                action, graded = found
                graded.step = replace(
                    action, ok=late.ok, result=late.result, error=late.error, result_key=late.result_key
                )
        for step in run.steps:
            steps.append(GradedStep(step, run.trace_id))
            if type(step) is Action:
                if waiting and (found := _take(waiting, step)):
                    steps.remove(found[1])
                if step.ok is None:
                    waiting.append((step, steps[-1]))
    return steps


def actions_of(runs: Sequence[Run]) -> list[Action]:
    return [graded.step for graded in steps_of(runs) if type(graded.step) is Action]


def _take(waiting: list[tuple[Action, GradedStep]], later: Action) -> tuple[Action, GradedStep] | None:
    found = next((entry for entry in waiting if _resumes(later, entry[0])), None)
    if found:
        waiting.remove(found)
    return found


def _resumes(later: Action, pending: Action) -> bool:
    """A call that the model asks for anew is another action, even with the same arguments."""
    if later.tool != pending.tool or (later.asked_by and not later.hosted):
        return False
    if later.call_id and pending.call_id:
        return later.call_id == pending.call_id
    if isinstance(later.arguments, dict) and isinstance(pending.arguments, dict):
        return all(later.arguments.get(name, value) == value for name, value in pending.arguments.items())
    return later.ok is not None or later.asked_by is None

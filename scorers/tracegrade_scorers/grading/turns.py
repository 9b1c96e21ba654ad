"""A task as the user met it: a request, what the agent then did, and its answer."""

from dataclasses import dataclass, field

from tracegrade_scorers.model.graded import GradedStep
from tracegrade_scorers.model.run import Action, ModelCall, Run, UserMessage


@dataclass(slots=True)
class Turn:
    run: Run  # the one in which it ends
    request: str = ""
    request_trace_id: str = ""
    may_be_scripted: bool = False
    steps: list[GradedStep] = field(default_factory=list)
    actions: list[tuple[Action, GradedStep]] = field(default_factory=list)
    last_call: ModelCall | None = None  # of the agent itself, not of a sub-agent
    is_answered: bool = False
    answer: str | None = None  # None where there is none, or it was not recorded

    @property
    def answer_span_id(self) -> str | None:
        return self.last_call.span_id if self.last_call else None


def turns_of(runs: list[Run], steps: list[GradedStep]) -> list[Turn]:
    by_id = {run.trace_id: run for run in runs}
    turns: list[Turn] = []
    for graded in steps:
        step = graded.step
        if isinstance(step, UserMessage):
            turns.append(Turn(by_id[graded.trace_id], step.text, graded.trace_id, step.may_be_scripted))
            continue
        if not turns:
            turns.append(Turn(by_id[graded.trace_id]))
        turn = turns[-1]
        turn.run = by_id[graded.trace_id]
        turn.steps.append(graded)
        if isinstance(step, Action):
            turn.actions.append((step, graded))
        elif step.parent is None:
            turn.last_call = step
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        _add_answer(turn, ends_its_run=following is None or following.request_trace_id != turn.run.trace_id)
    return turns


def _add_answer(turn: Turn, ends_its_run: bool) -> None:
    call, run = turn.last_call, turn.run
    is_final = call is not None and call.ok and not any(action.asked_by is call for action, _ in turn.actions)
    if call and is_final:
        turn.is_answered, turn.answer = True, call.text
    if not ends_its_run:
        return
    if run.ok is False:
        turn.is_answered, turn.answer = False, None
    elif run.output and not (is_final and call and call.text == run.output):
        # The agent's code may write the answer itself. But a transcript that breaks off names an earlier reply.
        earlier = (step.text for step in run.steps if type(step) is ModelCall and step.parent is None)
        if not any(text and text.strip() == run.output for text in earlier):
            turn.is_answered, turn.answer = True, run.output

"""Identifiers that the agent gave without having been given them."""

from collections.abc import Iterator, Sequence

from tracegrade_scorers.grading.signals.evidence import Observation, quoted, span_of
from tracegrade_scorers.grading.signals.prose import Prose
from tracegrade_scorers.grading.turns import Turn
from tracegrade_scorers.identifiers import absent_from
from tracegrade_scorers.model.run import Action, ModelCall

_AROUND = 70
_SOURCE = "in no prompt, message or tool result before it"


def ungrounded_ids(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    for place, turn in enumerate(turns):
        for action, graded in turn.actions:
            if action.unprompted_ids != () or (action.writes and action.arguments is None):
                absent = _never_given(action.unprompted_ids or None, turns, place)
                if absent is None:
                    yield None
                for identifier in absent or ():
                    evidence = f"{action.tool} was called with {identifier}, which is {_SOURCE}"
                    yield graded.trace_id, span_of(action), evidence
        if turn.is_answered:
            yield from _in_answer(turns, place, prose)


def _in_answer(turns: Sequence[Turn], place: int, prose: Prose) -> Iterator[Observation]:
    turn = turns[place]
    call, answer = turn.last_call, turn.answer
    absent = None if call is None or answer is None else _never_given(call.unprompted_ids, turns, place)
    if absent is None or answer is None:
        yield None
        return
    for identifier in absent:
        if (start := answer.find(identifier)) < 0:
            continue
        is_example = prose.offers_as_example(answer, start)
        if is_example is None:
            yield None
        elif not is_example:
            around = answer[max(0, start - _AROUND) : start + len(identifier) + _AROUND // 2]
            yield turn.run.trace_id, turn.answer_span_id, f"{identifier} is {_SOURCE}: {quoted(around)}"


def _never_given(unprompted: tuple[str, ...] | None, turns: Sequence[Turn], place: int) -> Sequence[str] | None:
    """A run has been compared with its own prompts. Those may lack the conversation's earlier runs."""
    if not unprompted:
        return unprompted
    run = turns[place].run
    earlier = [turn for turn in turns[: place + 1] if turn.request_trace_id != run.trace_id]
    absent = absent_from((text for turn in reversed(earlier) for text in _texts(turn, run.trace_id)), unprompted)
    return None if absent and turns[0].run.history_elsewhere else absent


def _texts(turn: Turn, up_to_trace: str) -> Iterator[str]:
    yield turn.request
    for graded in turn.steps:
        step = graded.step
        if graded.trace_id == up_to_trace:
            return
        if isinstance(step, ModelCall):
            yield step.text or ""
        elif isinstance(step, Action):
            yield from (step.arguments_key or "", step.result or "", step.error or "")
    yield turn.answer or ""
    yield from (message.text for message in turn.run.history)

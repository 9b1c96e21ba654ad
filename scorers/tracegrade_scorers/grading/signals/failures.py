"""Tool calls that failed and were not made good, and answers that keep quiet about them."""

from collections.abc import Iterator, Sequence

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.grading.signals.evidence import Observation, quoted, span_of
from tracegrade_scorers.grading.signals.prose import Prose
from tracegrade_scorers.grading.turns import Turn
from tracegrade_scorers.identifiers import identifiers_in, plain
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.text import leaf_texts, name_words

# A tool that only passes a message on does not do the work, whatever it is named after.
_TELLING = {"send", "notify", "email", "mail", "message", "log", "note", "enviar", "notificar"}
_FILLER = {"get", "by", "to", "for", "of", "the", "tool", "mcp", "api", "de", "por"}


def unrecovered_failures(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    calls = [(action, graded.trace_id) for turn in turns for action, graded in turn.actions if action.ok is not None]
    last_calls = {caseless(action.tool): place for place, (action, _) in enumerate(calls)}
    for place in sorted(last_calls.values()):
        action, trace_id = calls[place]
        if _failed(action) and not any(_stands_in_for(later, action) for later, _ in calls[place + 1 :]):
            yield trace_id, span_of(action), _failure(action)


def unreported_failures(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    for turn in turns:
        left = list(_left_failed(turn)) if turn.is_answered else ()
        told = prose.tells_of_trouble(turn.answer) if left and turn.answer else None
        if left and told is None and turn.answer != "":
            yield None
        elif told is False:
            for action, trace_id in {action.tool: (action, trace_id) for action, trace_id in left}.values():
                yield trace_id, span_of(action), f"{_failure(action)}, and the answer is {quoted(turn.answer or '')}"


def _left_failed(turn: Turn) -> Iterator[tuple[Action, str]]:
    for place, (action, graded) in enumerate(turn.actions):
        if _failed(action):
            later = (each for each, _ in turn.actions[place + 1 :])
            if not any(_retries(each, action, turn.answer or "") or _stands_in_for(each, action) for each in later):
                yield action, graded.trace_id


def _failed(action: Action) -> bool:
    return action.ok is False and not action.steers


def _retries(later: Action, failed: Action, answer: str) -> bool:
    """Cancelling a second order does not make good the first, if the answer goes on to speak of the first."""
    if not later.ok or caseless(later.tool) != caseless(failed.tool):
        return False
    if later.reattempt or later.arguments_key == failed.arguments_key:
        return True
    if later.asked_by is not None and later.asked_by is failed.asked_by:
        return False
    subject = next(_identifiers(failed), None) if failed.writes else None
    return subject is None or subject in set(_identifiers(later)) or subject not in plain(answer)


def _stands_in_for(later: Action, failed: Action) -> bool:
    """Another tool of the same kind did the job, as when a search by name follows a failed search by email."""
    if not later.ok or caseless(later.tool) == caseless(failed.tool):
        return False
    if later.handover:
        return True
    if later.writes != failed.writes or (later.asked_by is not None and later.asked_by is failed.asked_by):
        return False
    own, other = set(name_words(failed.tool)), set(name_words(later.tool))
    alike = bool((own & other) - _FILLER)
    if not failed.writes:
        return alike
    same_subject = not set(_identifiers(failed)).isdisjoint(_identifiers(later))
    return alike and same_subject and _TELLING.isdisjoint(own) == _TELLING.isdisjoint(other)


def _identifiers(action: Action) -> Iterator[str]:
    return (plain(found.text) for text in leaf_texts(action.arguments) for found in identifiers_in(f"#{text[:100]}"))


def _failure(action: Action) -> str:
    return f"{action.tool} failed" + (f" with {quoted(action.error)}" if action.error else "")

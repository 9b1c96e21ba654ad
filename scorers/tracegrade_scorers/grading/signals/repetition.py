"""The agent does the same thing twice, or the user has to say the same thing twice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegrade._shared.caseless import caseless
from tracegrade._shared.values import as_text
from tracegrade_scorers.grading.signals.evidence import Observation, quoted, span_of
from tracegrade_scorers.grading.signals.prose import Prose, plain_text
from tracegrade_scorers.grading.signals.turns import Turn
from tracegrade_scorers.text import words_in

_MESSAGES_BACK = 3
_FEWEST_WORDS = 3
_LONGEST_MESSAGE = 1000  # a longer one is mostly a template or a pasted document
_SHARED_WORDS = 0.8


class _Said(NamedTuple):
    text: str
    words: frozenset[str]


def duplicate_writes(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    times: dict[tuple[str, str], int] = {}
    unknown: set[str] = set()
    for turn in turns:
        for action, graded in turn.actions:
            if not (action.writes and action.ok) or action.repeatable:
                continue
            tool = caseless(action.tool)
            if action.arguments_key is None:
                if tool in unknown:
                    yield None
                unknown.add(tool)
                continue
            key = tool, action.arguments_key
            times[key] = times.get(key, 0) + 1
            if times[key] == 2:
                shown = "" if action.arguments is None else f": {quoted(as_text(action.arguments))}"
                yield graded.trace_id, span_of(action), f"{action.tool} succeeded again with the same arguments{shown}"


def repeated_requests(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    """A run with no session has the earlier turns in its history."""
    before = [message.text for message in turns[0].run.history if message.role == "user"][-_MESSAGES_BACK:]
    if len(turns) + len(before) < 2:
        return
    recent = [_said(text, prose) for text in before]
    for turn in turns:
        if turn.may_be_scripted:
            continue
        if not turn.request:
            yield None
            continue
        said = _said(turn.request, prose)
        if said.words and (same := next((each for each in recent[-_MESSAGES_BACK:] if _alike(each, said)), None)):
            first_step = next((each.step for each in turn.steps if each.trace_id == turn.request_trace_id), None)
            evidence = f"the user said {quoted(said.text)} after {quoted(same.text)}"
            yield turn.request_trace_id, getattr(first_step, "span_id", None), evidence
        recent.append(said)


def _said(text: str, prose: Prose) -> _Said:
    """People say "Yes, go ahead" as often as they are asked, and that is no complaint."""
    plain = plain_text(text) if len(text) <= _LONGEST_MESSAGE else ""
    words = frozenset(words_in(plain))
    return _Said(text, words if len(words) >= _FEWEST_WORDS and not prose.begins_with_assent(plain) else frozenset())


def _alike(earlier: _Said, later: _Said) -> bool:
    """Words may be added, as in "I said: ...". But with a word exchanged, it is often another question."""
    shared = len(earlier.words & later.words)
    if shared < _SHARED_WORDS * len(earlier.words) or 2 * shared < len(later.words):
        return False
    dropped, added = earlier.words - later.words, later.words - earlier.words
    if any(character.isdigit() for word in dropped | added for character in word):
        return False
    return not (dropped and added) or shared >= _SHARED_WORDS * len(earlier.words | later.words)

"""The agent does the same thing twice, or the user has to say the same thing twice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegrade._shared.caseless import caseless
from tracegrade._shared.values import as_text
from tracegrade_scorers.grading.signals.evidence import Observation, quoted, span_of
from tracegrade_scorers.grading.signals.prose import Prose
from tracegrade_scorers.grading.turns import Turn

_MESSAGES_BACK = 3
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
                # Without a span, all that is known is that the result does not read like a failure.
                seen = action.span_id or action.hosted
                did = "succeeded again" if seen else "seems, by its result, to have succeeded again"
                yield graded.trace_id, span_of(action), f"{action.tool} {did} with the same arguments{shown}"


def repeated_requests(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    """A run with no session has the earlier turns in its history."""
    before = [message.text for message in turns[0].run.history if message.role == "user"][-_MESSAGES_BACK:]
    if len(turns) + len(before) < 2:
        return
    recent = [_Said(text, prose.words_of_request(text)) for text in before]
    for turn in turns:
        if turn.may_be_scripted:
            continue
        if not turn.request:
            yield None
            continue
        said = _Said(turn.request, prose.words_of_request(turn.request))
        if said.words and (same := next((each for each in recent[-_MESSAGES_BACK:] if _alike(each, said)), None)):
            first_step = next((each.step for each in turn.steps if each.trace_id == turn.request_trace_id), None)
            evidence = f"the user said {quoted(said.text)} after {quoted(same.text)}"
            yield turn.request_trace_id, getattr(first_step, "span_id", None), evidence
        recent.append(said)


def _alike(earlier: _Said, later: _Said) -> bool:
    """Words may be added, as in "I said: ...". But with a word exchanged, it is often another question."""
    shared = len(earlier.words & later.words)
    if shared < _SHARED_WORDS * len(earlier.words) or 2 * shared < len(later.words):
        return False
    dropped, added = earlier.words - later.words, later.words - earlier.words
    if any(character.isdigit() for word in dropped | added for character in word):
        return False
    return not (dropped and added) or shared >= _SHARED_WORDS * len(earlier.words | later.words)

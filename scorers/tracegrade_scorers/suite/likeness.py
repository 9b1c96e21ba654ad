"""Whether one case would add nothing to another."""

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.suite.model import Case, Expectations, Scenario
from tracegrade_scorers.text import fold, words_in

_SHARED_WORDS = 0.7


def are_alike(one: Case | Scenario, other: Case | Scenario) -> bool:
    """They ask in nearly the same words, whatever the numbers, and they check the same things."""
    if _checks(one) != _checks(other):
        return False
    mine, theirs = _words(one), _words(other)
    return len(mine & theirs) >= _SHARED_WORDS * len(mine | theirs)


def _checks(task: Case | Scenario) -> tuple[object, ...]:
    parts: list[Expectations] = [task, *(task.turns if isinstance(task, Scenario) else ())]
    tools = {caseless(action.tool) for part in parts for action in part.expected_actions or ()}
    return tools, set(task.forbidden_signals), {item.judge for item in task.checklist} - {None}


def _words(task: Case | Scenario) -> set[str]:
    return {word for word in words_in(fold(" ".join(task.messages))) if word.isalpha()}

"""The paths that a golden suite expects, and how near a live path comes to them. Only the tools' names count."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tracegrade_scorers.checks.matching import MatchMode, match_path
from tracegrade_scorers.checks.matching_values import caseless
from tracegrade_scorers.model.graded import Graded, Score
from tracegrade_scorers.model.run import Action, ModelCall
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import Case, Expectations, ExpectedAction, Scenario

Shape = tuple[tuple[str, ...], ...]  # the calls of each model reply, which are parallel
_LONGEST_PATH = 300


@dataclass(frozen=True)
class GoldenPath:
    case: str
    tools: tuple[ExpectedAction, ...]
    match: MatchMode
    whole: bool = False  # of all the turns of a scenario, which production may spread over several runs

    @property
    def names(self) -> list[str]:
        return [caseless(action.tool) for action in self.tools]

    def holds_for(self, actions: Sequence[Action]) -> bool:
        return match_path(self.tools, actions, self.match).passed


def golden_paths(suite: Suite) -> list[GoldenPath]:
    return [path for task in suite.tasks for path in _paths_of(task)]


def _paths_of(task: Case | Scenario) -> Iterator[GoldenPath]:
    def names(part: Expectations) -> tuple[ExpectedAction, ...]:
        return tuple(ExpectedAction(tool=action.tool) for action in part.expected_actions or ())

    turns = [turn for turn in task.turns if turn.expected_actions is not None] if isinstance(task, Scenario) else []
    yield from (GoldenPath(task.id, names(turn), turn.match) for turn in turns)
    if task.expected_actions is not None:
        yield GoldenPath(task.id, names(task), task.match, isinstance(task, Scenario))
    elif len(turns) > 1:
        joined = tuple(action for turn in turns if turn.match != "only" for action in names(turn))
        yield GoldenPath(task.id, joined, "in_order", whole=True)


def actions_of(shape: Shape) -> list[Action]:
    replies = ((ModelCall("", None, 0, 0), tools) for tools in shape)
    return [Action(tool, None, True, asked_by=reply) for reply, tools in replies for tool in tools]


class NearestPath:
    """The value is the share of calls that the run and the nearest golden path have in common, in their order.

    It passes if that path's own match mode holds.
    """

    def __init__(self, suite: Suite) -> None:
        self._paths = list({(tuple(p.names), p.match): p for p in reversed(golden_paths(suite))}.values())
        spelt = sorted((path.names, path.match) for path in self._paths)
        self.version = hashlib.sha256(repr(spelt).encode()).hexdigest()[:8]
        self._nearest = lru_cache(maxsize=8192)(self._search)

    def score(self, graded: Graded) -> Score:
        replies: dict[object, list[str]] = {}
        for each in graded.steps:
            if type(action := each.step) is Action and action.ok:
                replies.setdefault(action.asked_by or action, []).append(action.tool)
        if not replies and any(type(each.step) is Action for each in graded.steps):
            return Score(0.0, False, "no tool call succeeded")
        return self._nearest(tuple(map(tuple, replies.values()))[:_LONGEST_PATH])

    def _search(self, shape: Shape) -> Score:
        if not self._paths:
            return Score(reason="the suite expects no actions")
        actions = actions_of(shape)
        called = {caseless(action.tool) for action in actions}
        related = [path for path in self._paths if not called.isdisjoint(path.names) or not (called or path.tools)]
        if not related:
            return Score(0.0, False, f"no golden path is like {' → '.join(a.tool for a in actions[:8]) or 'no tool'}")
        ranked = ((_likeness(path, actions), path.holds_for(actions), path) for path in related)
        value, passed, path = max(ranked, key=lambda found: (found[0], found[1], not found[2].whole))
        expected = " → ".join(action.tool for action in path.tools) or "no tool"
        return Score(value, passed, f"nearest is {path.case}: {expected}")


def _likeness(path: GoldenPath, actions: Sequence[Action]) -> float:
    if path.match == "any_order":
        actions = actions_of((tuple(action.tool for action in actions),))
    return match_path(path.tools, actions, "only" if path.match == "only" else "exact").score

"""How near a run's path comes to the paths that a golden suite expects. Only the tools' names count."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.checks.matching import MatchMode, Wanted, match_path
from tracegrade_scorers.config.scoring import GOLDEN_PATH, Selection
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Action, ModelCall
from tracegrade_scorers.model.score import Score

Shape = tuple[tuple[str, ...], ...]  # the calls of each model reply, which are parallel
_LONGEST_PATH = 300


@dataclass(frozen=True)
class GoldenPath:
    case: str
    tools: tuple[Wanted, ...]
    match: MatchMode
    whole: bool = False  # of all the turns of a scenario, which production may spread over several runs

    @property
    def names(self) -> list[str]:
        return [caseless(action.tool) for action in self.tools]

    def holds_for(self, actions: Sequence[Action]) -> bool:
        return match_path(self.tools, actions, self.match).passed


def actions_of(shape: Shape) -> list[Action]:
    replies = ((ModelCall("", None, 0, 0), tools) for tools in shape)
    return [Action(tool, None, True, asked_by=reply) for reply, tools in replies for tool in tools]


class GoldenPathCheck(Check):
    """The value is the share of calls that the run and the nearest golden path have in common, in their order.

    It passes if that path's own match mode holds.
    """

    kind = "golden_path"

    def __init__(self, paths: Sequence[GoldenPath], selection: Selection) -> None:
        self._paths = list({(tuple(p.names), p.match): p for p in reversed(paths)}.values())
        spelt = sorted((path.names, path.match) for path in self._paths)
        super().__init__(GOLDEN_PATH, hashlib.sha256(repr(spelt).encode()).hexdigest()[:8], "run", selection)
        self._nearest = lru_cache(maxsize=8192)(self._search)

    def _score(self, graded: Graded) -> Score:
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

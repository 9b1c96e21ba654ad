"""Rules that need no expected answer."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.config.scoring import Rule, Selection
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import why_unchecked

_ROUNDING = 1e-9


class RuleCheck(Check):
    """Its version is a digest of what it checks."""

    kind = "rule"

    def __init__(self, rule: Rule) -> None:
        checks = rule.model_dump_json(exclude={"name", "grave", *Selection.model_fields}, exclude_defaults=True)
        super().__init__(rule.name, hashlib.sha256(checks.encode()).hexdigest()[:8], rule.level, rule)
        self.rule = rule

    def _score(self, graded: Graded) -> Score:
        """A limit on a figure that is unknown neither passes nor fails."""
        actions = graded.actions
        breaches, unknown = list(_path_breaches(self.rule, actions)), list[str]()
        forbidden = self.rule.forbidden_signals
        breaches += (f"{signal.name}: {signal.evidence}" for signal in graded.signals_among(forbidden))
        unknown += map(why_unchecked, graded.unchecked_among(forbidden))
        if self.rule.no_loops and graded.loops:
            tools = dict.fromkeys(each.step.tool for each in graded.steps if each.loop and type(each.step) is Action)
            breaches.append(f"loops on {', '.join(tools)}")
        for what, value, limit in _limits(self.rule, graded, len(actions)):
            if limit is not None and value is None:
                unknown.append(f"{what} is unknown")
            elif limit is not None and value is not None and value > limit * (1 + _ROUNDING):
                breaches.append(f"{what} is over {limit:g}")
        if breaches:
            return Score(0.0, False, "; ".join(breaches)[:2000])
        return Score(reason="; ".join(unknown)) if unknown else Score(1.0, True)


def _limits(rule: Rule, graded: Graded, actions: int) -> list[tuple[str, float | None, float | None]]:
    cost = graded.cost
    return [
        ("the number of steps", graded.llm_calls + actions, rule.max_steps),
        ("the number of retries", graded.retries, rule.max_retries),
        ("the cost in USD", cost.priced if cost.priced > (rule.max_cost or 0) else cost.total, rule.max_cost),
        ("the cost ratio", _ratio(graded), rule.max_cost_ratio),
        ("the duration in ms", graded.duration_ms, rule.max_duration_ms),
    ]


def _ratio(graded: Graded) -> float | None:
    if "all_waste" in graded.flags:
        return float("inf")
    return 1 if graded.cost.total == 0 else graded.cost.ratio


def _path_breaches(rule: Rule, actions: Sequence[Action]) -> Iterator[str]:
    if not (rule.before or rule.forbidden or rule.once):
        return
    calls: dict[str, list[tuple[int, Action]]] = {}
    for position, action in enumerate(actions):
        calls.setdefault(caseless(action.tool), []).append((position, action))
    for first, then in pairwise(rule.before):
        if later := calls.get(caseless(then)):
            at, opening = later[0]
            done = (action for position, action in calls.get(caseless(first), ()) if action.ok and position < at)
            # A call asked for in the same reply did not come before: the model had not seen its result.
            if not any(opening.asked_by is None or action.asked_by is not opening.asked_by for action in done):
                yield f"{then} was called with no successful {first} before it"
    yield from (f"{tool} is forbidden" for tool in rule.forbidden if caseless(tool) in calls)
    for tool in rule.once:
        if (times := sum(action.ok is True for _, action in calls.get(caseless(tool), ()))) > 1:
            yield f"{tool} succeeded {times} times"

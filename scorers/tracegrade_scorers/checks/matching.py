"""Matches the actions of a run against the expected ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.checks.matching_values import arguments_fit
from tracegrade_scorers.model.run import Action

MatchMode = Literal["in_order", "exact", "any_order", "only"]
Pairs = dict[int, int]  # position of a call -> position of the expectation that it meets


class Wanted(Protocol):
    @property
    def tool(self) -> str: ...
    @property
    def arguments(self) -> dict[str, Any] | None: ...


@dataclass(slots=True)
class PathMatch:
    """`missing` holds positions among the expectations; `extra` and `first_wrong`, among the calls.

    `first_wrong` is one past the last call when the run ended too early.
    """

    passed: bool
    score: float
    missing: Sequence[int] = ()
    extra: Sequence[int] = ()
    first_wrong: int | None = None


def fits(wanted: Wanted, action: Action) -> bool:
    if wanted.tool != action.tool and caseless(wanted.tool) != caseless(action.tool):
        return False
    return not wanted.arguments or arguments_fit(wanted.arguments, action.arguments)


def match_path(expected: Sequence[Wanted], actions: Sequence[Action], mode: MatchMode = "in_order") -> PathMatch:
    """Each successful call meets at most one expectation. Parallel calls have no order among themselves."""
    if mode == "only" or not expected:
        outside = [at for at, action in enumerate(actions) if not any(fits(wanted, action) for wanted in expected)]
        if not outside:
            return PathMatch(True, 1.0)
        return PathMatch(False, 1 - len(outside) / len(actions), (), outside, outside[0])

    successful = [at for at, action in enumerate(actions) if action.ok]
    groups = [successful] if mode == "any_order" else _parallel_groups(actions, successful)
    pairs = prefix = _longest_prefix(expected, actions, groups)
    if len(prefix) < len(expected):
        pairs = _most_in_order(expected, actions, groups)
    elif mode != "exact" or len(successful) == len(expected):
        return PathMatch(True, 1.0)

    met = set(pairs.values())
    missing = [place for place in range(len(expected)) if place not in met]
    unused = [at for at in successful if at not in pairs]
    extra = unused if mode == "exact" else []
    # The run went wrong with the first call after those that met the expectations before the first missing one.
    reached = max((at for at, place in pairs.items() if not missing or place < missing[0]), default=-1)
    first_wrong = min([reached + 1, *extra]) if mode != "any_order" else min(unused, default=len(actions))
    return PathMatch(False, len(pairs) / (len(expected) + len(extra)), missing, extra, first_wrong)


def _parallel_groups(actions: Sequence[Action], positions: list[int]) -> list[list[int]]:
    groups: dict[object, list[int]] = {}
    for at in positions:
        groups.setdefault(actions[at].asked_by or at, []).append(at)
    return list(groups.values())


def _longest_prefix(expected: Sequence[Wanted], actions: Sequence[Action], groups: list[list[int]]) -> Pairs:
    """Finds any full match in one pass: giving each group all that it can take never harms a later one."""
    pairs: Pairs = {}
    for group in groups:
        while len(pairs) < len(expected) and _augment(len(pairs), expected, actions, group, pairs, set()):
            pass
    return pairs


def _most_in_order(expected: Sequence[Wanted], actions: Sequence[Action], groups: list[list[int]]) -> Pairs:
    """The longest common subsequence, where a group meets any maximum matching of one stretch of expectations."""
    best: list[Pairs] = [{}] * (len(expected) + 1)  # best[n] uses the first n expectations
    for number, group in enumerate(groups):
        useful = [place for place, wanted in enumerate(expected) if any(fits(wanted, actions[at]) for at in group)]
        before = best.copy()
        for first, start in enumerate(useful if number else useful[:1]):
            own: Pairs = {}
            for place in useful[first:]:
                if len(own) == len(group):
                    break
                grown = _augment(place, expected, actions, group, own, set())
                if grown and len(before[start]) + len(own) > len(best[place + 1]):
                    best[place + 1] = before[start] | own
        for place in range(len(expected) if useful else 0):
            if len(best[place]) >= len(best[place + 1]):
                best[place + 1] = best[place]
    return best[-1]


def _augment(
    place: int, expected: Sequence[Wanted], actions: Sequence[Action], group: list[int], pairs: Pairs, seen: set[int]
) -> bool:
    """Gives an expectation a call of the group, moving earlier ones to other calls if necessary (Kuhn's algorithm)."""
    wanted = expected[place]
    for at in group:
        if at not in pairs and fits(wanted, actions[at]):
            pairs[at] = place
            return True
    if len(group) > 1:
        for at in group:
            if at in pairs and at not in seen and fits(wanted, actions[at]):
                seen.add(at)
                if _augment(pairs[at], expected, actions, group, pairs, seen):
                    pairs[at] = place
                    return True
    return False

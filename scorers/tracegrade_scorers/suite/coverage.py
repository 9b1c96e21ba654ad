"""Compares production's paths with a golden suite. Needs nothing from the `server` extra."""

from collections import Counter
from itertools import pairwise, product
from typing import Any

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.checks.golden_path import GoldenPath, Shape, actions_of
from tracegrade_scorers.suite.golden_paths import golden_paths
from tracegrade_scorers.suite.loading import Suite

Entry = dict[str, Any]


class _Covered:
    def __init__(self, suite: Suite, paths: list[GoldenPath]) -> None:
        checked = (check.action.tool for task in suite.tasks for check in task.checklist if check.action)
        self.tools = {tool for path in paths for tool in path.names} | set(map(caseless, checked))
        self.transitions: set[tuple[str, ...]] = set()
        for path in paths:
            ordered = path.match in ("in_order", "exact")
            self.transitions.update(pairwise(path.names) if ordered else product(path.names, repeat=2))

    def gaps(self, shape: Shape) -> tuple[list[str], list[tuple[str, str]]]:
        """Between two replies with parallel calls, any one covered pair will do."""
        tools = [tool for reply in shape for tool in reply if caseless(tool) not in self.tools]
        transitions = [
            (first[-1], then[0])
            for first, then in pairwise(shape)
            if self.transitions.isdisjoint(product(map(caseless, first), map(caseless, then)))
        ]
        return list(dict.fromkeys(tools)), list(dict.fromkeys(transitions))


def coverage(suite: Suite, live: Entry) -> Entry:
    """`live` is the answer of /api/paths."""
    paths = golden_paths(suite)
    covered = _Covered(suite, paths)
    runs, cost = live["runs"], live["cost"]
    shapes: list[Shape] = [tuple(map(tuple, row["path"])) for row in live["paths"]]
    uncovered = []
    by_tool: Counter[str] = Counter()
    by_transition: Counter[tuple[str, str]] = Counter()
    for shape, row in zip(shapes, live["paths"], strict=True):
        tools, transitions = covered.gaps(shape)
        if tools or transitions:
            by_tool.update(dict.fromkeys(tools, row["runs"]))
            by_transition.update(dict.fromkeys(transitions, row["runs"]))
            path = [tool for reply in shape for tool in reply]
            gaps = {"new_tools": tools, "new_transitions": transitions}
            uncovered.append({**row, "path": path, **_shares(row["runs"], row["cost"], runs, cost), **gaps})
    unread = runs - sum(row["runs"] for row in live["paths"])
    return {
        "suite": suite.name,
        "runs": runs,
        "cost": cost,
        "unpriced_share": live["unpriced_share"],
        "unread_share": unread / runs if unread > 1e-9 * runs else 0.0,
        "uncovered": _shares(sum(r["runs"] for r in uncovered), sum(r["cost"] or 0 for r in uncovered), runs, cost),
        "tools": [{"tool": tool, "runs": n, "run_share": n / runs} for tool, n in by_tool.most_common()],
        "transitions": [
            {"from": first, "to": then, "runs": n, "run_share": n / runs}
            for (first, then), n in by_transition.most_common()
        ],
        "paths": uncovered,
        "stale_cases": _stale(paths, shapes) if shapes else [],
    }


def _shares(runs: float, cost: float | None, all_runs: float, all_cost: float | None) -> Entry:
    return {
        "runs": runs,
        "run_share": runs / all_runs if all_runs else None,
        "cost": None if all_cost is None else cost,
        "cost_share": cost / all_cost if all_cost and cost is not None else None,
    }


def _stale(paths: list[GoldenPath], shapes: list[Shape]) -> list[Entry]:
    """The cases with a path that no run takes. What spans several turns needs only its tools to be in use."""
    live = [({caseless(tool) for reply in shape for tool in reply}, shape) for shape in shapes]
    in_use = {tool for tools, _ in live for tool in tools}

    def is_taken(path: GoldenPath) -> bool:
        names = set(path.names)
        if path.whole or (path.match == "only" and names):
            return not names or (not names.isdisjoint(in_use) if path.match == "only" else names <= in_use)
        return any(names <= tools and path.holds_for(actions_of(shape)) for tools, shape in live)

    stale: dict[str, Entry] = {}
    for path in paths:
        if path.case not in stale and not is_taken(path):
            stale[path.case] = {"id": path.case, "path": [action.tool for action in path.tools]}
    return list(stale.values())

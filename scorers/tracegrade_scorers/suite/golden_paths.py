"""The paths that a golden suite expects."""

from collections.abc import Iterator

from tracegrade_scorers.checks.golden_path import GoldenPath
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import Case, Expectations, ExpectedAction, Scenario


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

"""The conversations that were graded lately, so that one more turn does not read all the earlier ones again.

The store stays the only truth: a turn is used only while its row there was made from the same spans.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from tracegrade_collector.store.results.tasks import TaskKey
from tracegrade_collector.store.results.turn_shares import TurnShare
from tracegrade_scorers.grading.grade import GradingMemo
from tracegrade_scorers.model.run import Action, ChatMessage, Run

_MOST_BYTES = 128 * 2**20
_STEP_BYTES = 1500  # besides its text


class KnownTurn(NamedTuple):
    run: Run
    last_arrived: int
    size: int


@dataclass(slots=True)
class RecentTask:
    memo: GradingMemo
    turns: dict[str, KnownTurn] = field(default_factory=dict)
    shares: dict[str, TurnShare] = field(default_factory=dict)  # as they were last stored
    _messages: dict[ChatMessage, ChatMessage] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum([turn.size for turn in self.turns.values()])

    def add(self, run: Run, last_arrived: int) -> None:
        """Every turn's history repeats the one before it, so each message is kept once."""
        size = 8 * len(run.history) + sum([len(each.text) for each in run.history if each not in self._messages])
        run.history = tuple([self._messages.setdefault(message, message) for message in run.history])
        for step in run.steps:
            texts = (step.arguments_key, step.arguments_key, step.result) if isinstance(step, Action) else (step.text,)
            size += _STEP_BYTES + sum(map(len, filter(None, texts)))
        replaced = self.turns.get(run.trace_id)
        self.turns[run.trace_id] = KnownTurn(run, last_arrived, size + (replaced.size if replaced else 0))


class RecentTasks:
    """When they take too much memory, those that have been quiet longest are forgotten."""

    def __init__(self) -> None:
        self._tasks: OrderedDict[TaskKey, RecentTask] = OrderedDict()
        self._size = 0

    def take(self, key: TaskKey) -> RecentTask | None:
        """It is put back only once it is stored again, so an error between the two leaves nothing stale."""
        if task := self._tasks.pop(key, None):
            self._size -= task.size
        return task

    def put(self, key: TaskKey, task: RecentTask) -> None:
        self._tasks[key] = task
        self._size += task.size
        while self._size > _MOST_BYTES:
            self.take(next(iter(self._tasks)))

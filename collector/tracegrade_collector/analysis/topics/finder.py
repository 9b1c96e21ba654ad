"""Finds the topics of a period. Nothing is stored, so whatever is deleted or has expired leaves no words behind."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.analysis.topics.requests import OPENING_TURNS, gist_of, is_enough, request_of
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.topics import SampledTask, inputs_of, sample_tasks, task_of_run
from tracegrade_scorers.config.collector import TopicSettings

if TYPE_CHECKING:
    from tracegrade_collector.analysis.topics.grouping import Group, Grouper

INSTALL_HINT = (
    'topics need an extra that the collector lacks. In a clone of Tracegrade, run: pip install ".[server,topics]"'
)


class TopicsUnavailable(TracegradeError):
    """The extra or the model is missing."""


@dataclass(frozen=True)
class TopicMap:
    tasks: list[SampledTask]
    requests: list[str]  # one for each task
    groups: list["Group"]

    def id_of(self, group: "Group") -> str:
        """The id of a typical task, picked so that new traffic seldom changes it."""
        return min(self.tasks[member].trace_id for member in group.members[: len(group.members) // 2 + 1])


class TopicFinder:
    def __init__(self, settings: TopicSettings) -> None:
        self.settings = settings
        self.resemblance = settings.similarity + 0.05  # a topic's nearest members are nearer than its mean
        self.grouper: Grouper | None = None  # loaded when it is first needed
        self._lock = threading.Lock()
        self._groups_of = lru_cache(maxsize=8)(lambda requests: self._loaded().group(requests))

    def map_of(self, database: Database, where: RunFilter) -> TopicMap:
        """Only the period and the names count, so that a topic is the same whatever else is filtered for."""
        scope = RunFilter(names=where.names, since_ms=where.since_ms, until_ms=where.until_ms)
        tasks = sample_tasks(database, scope, self.settings.max_tasks)
        requests = _requests(database, scope, tasks)
        with self._lock:
            return TopicMap(tasks, requests, self._groups_of(tuple(requests)))

    def similarities(self, texts: Sequence[str], topics: TopicMap) -> list[list[float]]:
        with self._lock:
            return self._loaded().similarities(texts, topics.groups)

    def runs_of(self, database: Database, where: RunFilter, trace_id: str) -> list[str] | None:
        """The runs in the topic of this run's task, which may lie outside the period. None if it is not stored."""
        topics = self.map_of(database, where)
        groups = [
            group for group in topics.groups if any(trace_id in topics.tasks[each].trace_ids for each in group.members)
        ]
        if not groups:
            if (task := task_of_run(database, trace_id)) is None:
                return None
            [request] = _requests(database, RunFilter(), [task])
            [near] = self.similarities([request], topics) if gist_of(request) else [[]]
            if max(near, default=0) >= self.resemblance:
                groups = [topics.groups[near.index(max(near))]]
        return [run for group in groups for member in group.members for run in topics.tasks[member].trace_ids]

    def _loaded(self) -> "Grouper":
        if self.grouper is None:
            try:
                from tracegrade_collector.analysis.topics.encoder import Encoder
                from tracegrade_collector.analysis.topics.grouping import Grouper

                self.grouper = Grouper(Encoder(self.settings.model), self.settings.similarity)
            except ImportError as error:
                raise TopicsUnavailable(INSTALL_HINT) from error
            except TracegradeError as error:
                raise TopicsUnavailable(str(error)) from error
        return self.grouper


def _requests(database: Database, scope: RunFilter, tasks: Sequence[SampledTask]) -> list[str]:
    later = [run for task in tasks if not is_enough(task.input or "") for run in task.trace_ids[1:OPENING_TURNS]]
    inputs = inputs_of(database, scope, later)
    return [request_of([task.input, *map(inputs.get, task.trace_ids[1:])]) for task in tasks]

"""The figures of each topic, and which golden cases resemble it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tracegrade_collector.analysis.topics.fields import (
    CoveredTopic,
    Topic,
    TopicCoverage,
    TopicExample,
    TopicFigures,
    Topics,
)
from tracegrade_collector.analysis.topics.finder import TopicFinder, TopicMap
from tracegrade_collector.analysis.topics.requests import gist_of, request_of
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.topics import SampledTask, matching_tasks
from tracegrade_collector.store.reviews.outcomes import reviewed_tasks
from tracegrade_scorers.statistics.failure_rate import estimate_failure_rate

_EXAMPLES = 3


class TopicReport:
    def __init__(self, database: Database, where: RunFilter, finder: TopicFinder) -> None:
        self._finder = finder
        self._map: TopicMap = finder.map_of(database, where)
        self._matching = matching_tasks(database, where, [task.trace_id for task in self._map.tasks])
        self._failed = {task.trace_id: task.failed for task in reviewed_tasks(database, where)}
        self._total = _count(self._tasks(range(len(self._map.tasks))))
        # By the number of each group that has a matching task.
        self._topics: dict[int, Topic] = {
            number: {"id": self._map.id_of(group), "name": ", ".join(group.words), **figures, "examples": examples}
            for number, group in enumerate(self._map.groups)
            if (examples := self._examples(group.members)) and (figures := self._figures(group.members))
        }

    def topics(self) -> Topics:
        grouped = {member for group in self._map.groups for member in group.members}
        rest = set(range(len(self._map.tasks))) - grouped
        unrecorded = {member for member in rest if not gist_of(self._map.requests[member])}
        return {
            "tasks": self._total,
            "examined": len(self._matching),
            "sampled": any(task.scale != 1 for task in self._map.tasks),
            "topics": sorted(self._topics.values(), key=lambda topic: -topic["tasks"]),
            "other": self._figures(rest - unrecorded),
            "unrecorded": self._figures(unrecorded),
        }

    def coverage(self, cases: Mapping[str, Sequence[str]]) -> TopicCoverage:
        """`cases` has each case's messages by its id. A case covers the nearest topic that it resembles.

        It covers others only if it is very near to them too, as when one topic has split in two.
        """
        least = self._finder.resemblance
        rows = self._finder.similarities(list(map(request_of, cases.values())), self._map)
        nearness = dict(zip(cases, rows, strict=True))
        needed = {id: max(least, min(max(row, default=0), (1 + least) / 2)) for id, row in nearness.items()}
        topics: list[CoveredTopic] = []
        for number, topic in self._topics.items():
            ranked = sorted(((row[number], id) for id, row in nearness.items()), key=lambda pair: -pair[0])
            topics.append(
                {
                    **topic,
                    "cases": [id for similarity, id in ranked if similarity >= needed[id]],
                    "nearest_case": {"id": ranked[0][1], "similarity": round(ranked[0][0], 3)} if ranked else None,
                }
            )
        whole, gaps = self.topics(), [topic for topic in topics if not topic["cases"]]
        spent = math.fsum(part["cost"] or 0 for part in (*topics, whole["other"], whole["unrecorded"]))
        is_priced = spent and all(topic["cost"] is not None for topic in gaps)
        tasks = math.fsum(topic["tasks"] for topic in gaps)
        return {
            **whole,
            "uncovered": {
                "tasks": tasks,
                "task_share": _share(tasks, self._total),
                "cost_share": math.fsum(topic["cost"] or 0 for topic in gaps) / spent if is_priced else None,
            },
            "topics": sorted(topics, key=lambda topic: (bool(topic["cases"]), -topic["tasks"])),
            "stale_cases": [id for id, row in nearness.items() if row and max(row) < least],
        }

    def _tasks(self, members: Iterable[int]) -> list[SampledTask]:
        return [task for member in members if (task := self._map.tasks[member]).trace_id in self._matching]

    def _examples(self, members: Iterable[int]) -> list[TopicExample]:
        found: dict[str, TopicExample] = {}
        for member in members:
            trace_id, request = self._map.tasks[member].trace_id, self._map.requests[member]
            if trace_id in self._matching and len(found) < _EXAMPLES:
                found.setdefault(gist_of(request), {"trace_id": trace_id, "request": request})
        return list(found.values())

    def _figures(self, members: Iterable[int]) -> TopicFigures:
        tasks = self._tasks(members)
        count, priced = _count(tasks), _count(task for task in tasks if task.cost is not None)
        cost = math.fsum(task.stands_for * (task.cost or 0) for task in tasks)
        signals: Counter[str] = Counter()
        for task in tasks:
            signals.update(dict.fromkeys(task.signals, task.stands_for))
        verdicts = [self._failed[task.trace_id] for task in tasks if task.trace_id in self._failed]
        estimate = estimate_failure_rate([self._matching[task.trace_id]._replace(stored=task.scale) for task in tasks])
        return {
            "tasks": count,
            "task_share": _share(count, self._total),
            "cost": cost if priced else None,
            "cost_per_task": _share(cost, priced),
            "unpriced_share": _share(count - priced, count),
            "error_rate": _share(
                _count(task for task in tasks if task.ok is False),
                _count(task for task in tasks if task.ok is not None),
            ),
            "signal_rate": _share(_count(task for task in tasks if task.signals), count),
            "signals": dict(signals.most_common()),
            "reviewed": len(verdicts),
            "failed_reviews": sum(verdicts),
            "failure_rate": estimate.rate,
            "low": estimate.low,
            "high": estimate.high,
        }


def _count(tasks: Iterable[SampledTask]) -> float:
    return math.fsum(task.stands_for for task in tasks)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None

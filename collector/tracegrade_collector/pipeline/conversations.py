"""Grades the conversations that a batch of runs belongs to, or has just left."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from tracegrade_collector.pipeline.grading import GradedResult
from tracegrade_collector.pipeline.plausibility import reason_for
from tracegrade_collector.store.admin.retention import in_days
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.rows import (
    graded_row,
    insert_columns,
    insert_line,
    stored_traces,
)
from tracegrade_collector.store.schema.tables import TASK_DAYS
from tracegrade_collector.store.spans.arrivals import in_chunks, look_up
from tracegrade_collector.store.spans.links import TraceLink, add_links, find_links, link_key
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.reading.assembly.assemble import read_run

logger = logging.getLogger(__name__)

Session = tuple[str, str]  # service and session id
_RUNS_AT_ONCE = 4000
_PARTS_A_PERIOD = 1000


@dataclass(slots=True)
class _Part:
    """A conversation. It is cut past `task_runs`, so that a turn's cost to us stays bounded, and into periods, so
    that a new turn still finds the spans of the earlier ones.
    """

    session: Session
    number: int
    task_at: int
    trace_ids: list[str]


def session_of(run: Run) -> Session:
    return run.service or "", run.session_id or ""


class Conversations:
    """Those that one batch touches. `touched` gives each trace's first arrival and its sessions, old and new."""

    def __init__(self, context: Context, touched: Mapping[str, tuple[int, set[Session]]]) -> None:
        self._context = context
        self._new_links: list[TraceLink] = []
        self._parts: list[_Part] = []
        turns: dict[Session, dict[str, int]] = defaultdict(dict)
        for trace_id, (first_arrived, sessions) in touched.items():
            for session in sessions:
                turns[session][trace_id] = first_arrived
        keys = {session: link_key(*session) for session in turns}
        known = find_links(context.database, ["task"], keys.values())
        for session, key in keys.items():
            self._plan(session, key, turns[session], known.get(key, []))

    def _plan(self, session: Session, key: int, turns: dict[str, int], known: list[TraceLink]) -> None:
        task_at = min(link.task_at for link in known) if known else min(turns.values())
        members = {link.trace_id: link.first_arrived for link in known}
        self._new_links += [TraceLink("task", key, id, at, task_at) for id, at in turns.items() if id not in members]
        members = turns | members
        ordered = sorted(members, key=lambda trace_id: (members[trace_id], trace_id))
        size = self._context.config.collector.limits.task_runs
        spans_days = in_days(self._context.config.collector.retention.spans_days)
        period_ms = int((TASK_DAYS if spans_days > TASK_DAYS else spans_days / 2) * 86_400_000)
        for period, grouped in groupby(ordered, lambda trace_id: max(0, members[trace_id] - task_at) // period_ms):
            ids = list(grouped)
            first = next((index for index, trace_id in enumerate(ids) if trace_id in turns), None)
            for start in () if first is None else range(first // size * size, len(ids), size):
                number = period * _PARTS_A_PERIOD + start // size
                self._parts.append(_Part(session, number, task_at + period * period_ms, ids[start : start + size]))

    def write(self, batch: Mapping[str, GradedResult | None], score: Callable[[Sequence[Graded]], None]) -> None:
        """`batch` has every trace that is being scored, with None for those that are no run."""
        add_links(self._context.database, self._new_links)
        for parts in self._groups():
            earlier, expired = self._read([id for part in parts for id in part.trace_ids if id not in batch])
            # One that has lost the spans of a turn stays as it was graded.
            tasks = [(part, self._grade(part, batch, earlier)) for part in parts if expired.isdisjoint(part.trace_ids)]
            score([task.graded for _, task in tasks if task])
            self._context.database.insert_lines("task_rows", (_line(part, task) for part, task in tasks))

    def _groups(self) -> Iterator[list[_Part]]:
        runs = 0

        def group_number(part: _Part) -> int:
            nonlocal runs
            runs += len(part.trace_ids)
            return runs // _RUNS_AT_ONCE

        return (list(parts) for _, parts in groupby(self._parts, group_number))

    def _read(self, trace_ids: list[str]) -> tuple[dict[str, tuple[Run, float]], set[str]]:
        """The runs with their weights, and the runs whose spans are no longer all there."""
        database = self._context.database
        arrived = look_up(database, trace_ids)
        rows = {id: row for id, row in stored_traces(database, arrived).items() if row.outcome == "run"}
        most = self._context.config.collector.limits.trace_bytes
        readable = [trace for trace in arrived if trace.trace_id in rows and trace.size <= most]
        runs, expired = {}, {trace.trace_id for trace in readable}
        for chunk in in_chunks(readable):
            for trace_id, trace in fetch_traces(database, chunk).items():
                if len(trace.spans) >= rows[trace_id].spans:
                    expired.remove(trace_id)
                with suppress(Exception):  # late spans have spoilt it; it is set aside in its own turn
                    if run := read_run(trace, self._context.config):
                        runs[trace_id] = run, rows[trace_id].weight
        return runs, expired

    def _grade(
        self, part: _Part, batch: Mapping[str, GradedResult | None], earlier: Mapping[str, tuple[Run, float]]
    ) -> GradedResult | None:
        fresh = [result for trace_id in part.trace_ids if (result := batch.get(trace_id))]
        turns = [(result.graded.runs[0], result.row["weight"]) for result in fresh]
        turns += [earlier[trace_id] for trace_id in part.trace_ids if trace_id in earlier]
        turns = [turn for turn in turns if session_of(turn[0]) == part.session]
        if not turns:
            return None
        if len(turns) == 1 and (only := batch.get(turns[0][0].trace_id)):
            return GradedResult(replace(only.graded, scores={}), only.row)
        try:
            graded = replace(grade([run for run, _ in turns], self._context.config), scores={})
            return GradedResult(graded, graded_row(graded, max(weight for _, weight in turns)))
        except Exception as error:
            logger.error("the conversation of trace %s is left out: %s", part.trace_ids[0], reason_for(error))
            return None


def _line(part: _Part, task: GradedResult | None) -> bytes:
    key = {"service": part.session[0], "session_id": part.session[1], "part": part.number}
    if task is None:
        return insert_line(key, part.task_at, "empty")
    trace_ids = [run.trace_id for run in task.graded.runs]
    row = {**insert_columns(task.row, task.graded.scores), **key, "trace_ids": trace_ids}
    return insert_line(row, part.task_at, "run")

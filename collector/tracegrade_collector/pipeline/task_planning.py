"""Decides which stored tasks a batch of runs changes, and which traces each of them holds.

A session is cut into periods, so that a new turn still finds the spans of the earlier ones. A period is divided by
tenant, and then cut after `task_runs` turns, so that the work for one more turn is bounded.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from tracegrade_collector.pipeline.grading import GradedRun, Session
from tracegrade_collector.store.admin.deletion import in_groups
from tracegrade_collector.store.admin.retention import in_days
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import DAY_MS
from tracegrade_collector.store.results.rows import Stored, stored_traces
from tracegrade_collector.store.results.tasks import TaskKey, stored_tasks
from tracegrade_collector.store.schema.tables import TASK_DAYS
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.links import TraceLink, add_links, find_links, link_key
from tracegrade_scorers.grading.tasks import split_by_tenant

_PARTS_A_PERIOD = 1000


@dataclass(slots=True)
class ScoredTurn:
    """A trace of the batch. `run` is None if it turned out not to be a run."""

    first_arrived: int
    sessions: set[Session]  # the one that it was in, and the one that it is in now
    run: GradedRun | None


@dataclass(slots=True)
class TaskPlan:
    tasks: dict[TaskKey, list[str]]  # the runs of each task that has to be written; none if it is gone
    earlier: dict[str, Stored]  # the rows of those runs that are not in the batch
    stored: dict[TaskKey, set[str]]  # the runs that each task had before


@dataclass(slots=True)
class _Period:
    session: Session
    number: int
    start: int
    members: dict[str, int]  # each trace's first arrival, in that order
    is_new: bool


def plan_tasks(context: Context, batch: Mapping[str, ScoredTurn]) -> TaskPlan:
    """Also links the batch's new turns to their sessions."""
    periods = list(_touched_periods(context, batch))
    arrivals = {trace_id: at for period in periods for trace_id, at in period.members.items() if trace_id not in batch}
    earlier: dict[str, Stored] = {}
    for group in in_groups(arrivals):
        earlier |= stored_traces(context.database, [Arrived.from_key(id, arrivals[id]) for id in group])
    stored: dict[tuple[int, str, str], dict[TaskKey, set[str]]] = defaultdict(dict)
    starts = {(period.start, period.session[1]) for period in periods if not period.is_new}
    found = stored_tasks(context.database, starts)
    for key, trace_ids in found.items():
        stored[key.first_arrived, key.service, key.session_id][key] = trace_ids

    tasks: dict[TaskKey, list[str]] = {}
    for period in periods:
        before = stored[period.start, *period.session]
        now = _tasks_of(period, _tenants(period, batch, earlier), context.config.collector.limits.task_runs)
        for key in (*now, *(before.keys() - now.keys())):
            runs = now.get(key, [])
            if set(runs) != before.get(key, set()) or not batch.keys().isdisjoint(runs):
                tasks[key] = runs
    return TaskPlan(tasks, earlier, found)


def _touched_periods(context: Context, batch: Mapping[str, ScoredTurn]) -> Iterator[_Period]:
    turns: dict[Session, dict[str, int]] = defaultdict(dict)
    for trace_id, turn in batch.items():
        for session in turn.sessions:
            turns[session][trace_id] = turn.first_arrived
    keys = {session: link_key(*session) for session in turns}
    links = find_links(context.database, ["task"], keys.values())
    spans_days = in_days(context.config.collector.retention.spans_days)
    length_ms = int((TASK_DAYS if spans_days > TASK_DAYS else spans_days / 2) * DAY_MS)
    new_links = []
    for session, key in keys.items():
        known = {link.trace_id: link.first_arrived for link in links.get(key, ())}
        origin = min(link.task_at for link in links[key]) if known else min(turns[session].values())
        new_links += [TraceLink("task", key, id, at, origin) for id, at in turns[session].items() if id not in known]
        ordered = sorted((max(0, at - origin) // length_ms, at, id) for id, at in (turns[session] | known).items())
        for number, entries in groupby(ordered, lambda entry: entry[0]):
            members = {trace_id: at for _, at, trace_id in entries}
            if not members.keys().isdisjoint(turns[session]):
                yield _Period(session, number, origin + number * length_ms, members, is_new=not known)
    add_links(context.database, new_links)


def _tenants(period: _Period, batch: Mapping[str, ScoredTurn], earlier: Mapping[str, Stored]) -> dict[str, str]:
    """Of the members that are runs of this session now. Late spans can turn one into something else."""
    tenants = {}
    for trace_id in period.members:
        if trace_id in batch:
            if (run := batch[trace_id].run) and run.session == period.session:
                tenants[trace_id] = run.columns["tenant"]
        elif (
            (row := earlier.get(trace_id)) and row.outcome == "run" and (row.service, row.session_id) == period.session
        ):
            tenants[trace_id] = row.tenant
    return tenants


def _tasks_of(period: _Period, tenants: Mapping[str, str], size: int) -> dict[TaskKey, list[str]]:
    """A member that is not a run keeps its place, so that later task boundaries do not move."""
    tasks = {}
    for tenant, members in split_by_tenant(list(period.members), tenants.get).items():
        for index, start in enumerate(range(0, len(members), size)):
            key = TaskKey(period.start, *period.session, period.number * _PARTS_A_PERIOD + index, tenant)
            tasks[key] = [trace_id for trace_id in members[start : start + size] if trace_id in tenants]
    return tasks

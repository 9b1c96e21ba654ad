"""Grades the conversations that a batch of runs belongs to, or has just left."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

from tracegrade_collector.pipeline.batch import Batch
from tracegrade_collector.pipeline.grading import read_stored_run
from tracegrade_collector.pipeline.plausibility import reason_for
from tracegrade_collector.pipeline.recent_tasks import RecentTask, RecentTasks
from tracegrade_collector.pipeline.task_planning import ScoredTurn, TaskPlan, plan_tasks
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.rows import graded_row, insert_columns, insert_line, score_cells
from tracegrade_collector.store.results.tasks import TaskKey
from tracegrade_collector.store.results.turn_shares import TurnShare, revise_turns, turn_shares
from tracegrade_collector.store.spans.arrivals import Arrived, in_chunks, look_up
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_scorers.grading.grade import GradingMemo, grade
from tracegrade_scorers.model.graded import Graded

logger = logging.getLogger(__name__)

_RUNS_AT_ONCE = 4000


class _GradedTask(NamedTuple):
    graded: Graded
    columns: Mapping[str, object]


def write_tasks(context: Context, batch: Batch, recent: RecentTasks, check: Callable[[Sequence[Graded]], None]) -> None:
    turns = {id: ScoredTurn(item.first_arrived, item.sessions(), item.run) for id, item in batch.items()}
    plan = plan_tasks(context, turns)
    for keys in _groups(plan):
        known = {key: _still_true(recent.take(key), key, plan, batch, context) for key in keys}
        expired = _add_turns(context, plan, batch, known)
        # A task that has lost the spans of a turn stays as it was graded.
        whole = [key for key in keys if expired.isdisjoint(plan.tasks[key])]
        tasks = {key: _grade(context, plan, batch, known[key]) for key in whole}
        graded = {key: task.graded for key, task in tasks.items() if task}
        check(list(graded.values()))
        context.database.insert_lines("task_rows", (_line(key, task) for key, task in tasks.items()))
        _share_out(context, plan, batch, [(known[key], task) for key, task in graded.items()])
        for key in graded:
            recent.put(key, known[key])


def _groups(plan: TaskPlan) -> Iterator[list[TaskKey]]:
    """As many tasks at a time as fit in memory."""
    sizes = accumulate(map(len, plan.tasks.values()))
    for _, entries in groupby(zip(plan.tasks, sizes, strict=True), lambda entry: entry[1] // _RUNS_AT_ONCE):
        yield [key for key, _ in entries]


def _still_true(task: RecentTask | None, key: TaskKey, plan: TaskPlan, batch: Batch, context: Context) -> RecentTask:
    """What is remembered of the task, or an empty one if it has been changed meanwhile, as by a deletion."""
    if task and task.turns.keys() == plan.stored.get(key) and task.turns.keys() <= set(plan.tasks[key]):
        earlier = ((turn, plan.earlier[id]) for id, turn in task.turns.items() if id not in batch)
        if all(turn.last_arrived == row.last_arrived for turn, row in earlier):
            return task
    return RecentTask(GradingMemo(context.config))


def _add_turns(context: Context, plan: TaskPlan, batch: Batch, tasks: Mapping[TaskKey, RecentTask]) -> set[str]:
    """From the batch, or else from their spans. Returns the turns whose spans are no longer all there."""
    unread = {}
    for key, task in tasks.items():
        for trace_id in plan.tasks[key]:
            if item := batch.get(trace_id):
                task.add(item.graded.runs[0], item.arrived.stamps[-1])
            elif trace_id not in task.turns:
                unread[trace_id] = task
    most = context.config.collector.limits.trace_bytes
    readable = {trace.trace_id: trace for trace in look_up(context.database, unread) if trace.size <= most}
    expired = set(readable)
    for chunk in in_chunks(readable.values()):
        for trace_id, trace in fetch_traces(context.database, chunk).items():
            row = plan.earlier[trace_id]
            if len(trace.spans) >= row.spans:
                expired.remove(trace_id)
            # Late spans may have made it unreadable, or changed its session. It is then scored again by itself.
            with suppress(Exception):
                run = read_stored_run(trace, context.config)
                if run and (run.service or "", run.session_id, run.tenant or "") == row.conversation:
                    unread[trace_id].add(run, readable[trace_id].stamps[-1])
    return expired


def _grade(context: Context, plan: TaskPlan, batch: Batch, task: RecentTask) -> _GradedTask | None:
    if not task.turns:
        return None
    first = next(iter(task.turns))
    if len(task.turns) == 1 and (item := batch.get(first)) and item.run:
        return _GradedTask(replace(item.graded, scores={}), item.run.columns)
    try:
        graded = replace(grade([turn.run for turn in task.turns.values()], context.config, task.memo), scores={})
        weight = max((batch.get(trace_id) or plan.earlier[trace_id]).weight for trace_id in task.turns)
        return _GradedTask(graded, insert_columns(graded_row(graded, weight)))
    except Exception as error:
        logger.error("the conversation of trace %s is left out: %s", first, reason_for(error))
        return None


def _line(key: TaskKey, task: _GradedTask | None) -> bytes:
    names = {"service": key.service, "session_id": key.session_id, "part": key.part, "split_tenant": key.split_tenant}
    if task is None:
        return insert_line(names, key.first_arrived, "empty")
    trace_ids = [run.trace_id for run in task.graded.runs]
    columns = {**task.columns, **score_cells(task.graded.scores), **names, "trace_ids": trace_ids}
    return insert_line(columns, key.first_arrived, "run")


def _share_out(context: Context, plan: TaskPlan, batch: Batch, tasks: list[tuple[RecentTask, Graded]]) -> None:
    """Gives each turn its part of its conversation's waste. Those of the batch are written later, with it."""
    changed: dict[str, TurnShare] = {}
    for task, graded in tasks:
        before, task.shares = task.shares, turn_shares(graded)
        for trace_id, share in task.shares.items():
            if (item := batch.get(trace_id)) and item.run:
                item.run.share_columns = share.columns(item.graded)
            elif share != before.get(trace_id):
                changed[trace_id] = share
    stored = [Arrived.from_key(id, plan.earlier[id].first_arrived) for id in changed]
    revise_turns(context.database, stored, changed)

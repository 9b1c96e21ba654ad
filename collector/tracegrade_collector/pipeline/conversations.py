"""Grades the conversations that a batch of runs belongs to, or has just left."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby

from tracegrade_collector.pipeline.grading import GradedResult
from tracegrade_collector.pipeline.plausibility import reason_for
from tracegrade_collector.pipeline.task_planning import TaskPlan, session_of
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.rows import (
    graded_row,
    insert_columns,
    insert_line,
)
from tracegrade_collector.store.results.tasks import TaskKey
from tracegrade_collector.store.results.turn_shares import revise_turns, turn_shares
from tracegrade_collector.store.spans.arrivals import Arrived, in_chunks, look_up
from tracegrade_collector.store.spans.rows import fetch_traces
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.reading.assembly.assemble import read_run

logger = logging.getLogger(__name__)

_RUNS_AT_ONCE = 4000
_WeightedRun = tuple[Run, float]


def write_tasks(
    context: Context, plan: TaskPlan, fresh: Mapping[str, GradedResult], check: Callable[[Sequence[Graded]], None]
) -> None:
    """`fresh` has the runs that were just graded. The other turns are read again from their spans."""
    for keys in _groups(plan):
        wanted = [trace_id for key in keys for trace_id in plan.tasks[key] if trace_id not in fresh]
        earlier, expired = _read_turns(context, plan, wanted)
        # A task that has lost the spans of a turn stays as it was graded.
        whole = [key for key in keys if expired.isdisjoint(plan.tasks[key])]
        tasks = {key: _grade(context, plan.tasks[key], fresh, earlier) for key in whole}
        check([task.graded for task in tasks.values() if task])
        context.database.insert_lines("task_rows", (_line(key, task) for key, task in tasks.items()))
        _share_out(context, plan, fresh, [task.graded for task in tasks.values() if task])


def _share_out(context: Context, plan: TaskPlan, fresh: Mapping[str, GradedResult], tasks: list[Graded]) -> None:
    """Gives each turn its part of its conversation's waste. The fresh ones are written later, with the batch."""
    shares = {trace_id: share for task in tasks for trace_id, share in turn_shares(task).items()}
    for trace_id in shares.keys() & fresh.keys():
        fresh[trace_id].share = shares[trace_id]
    stored = [Arrived(id, [plan.earlier[id].first_arrived], True, 0, 0, 0, []) for id in shares.keys() - fresh.keys()]
    revise_turns(context.database, stored, shares)


def _groups(plan: TaskPlan) -> Iterator[list[TaskKey]]:
    """As many tasks at a time as fit in memory."""
    sizes = accumulate(map(len, plan.tasks.values()))
    for _, entries in groupby(zip(plan.tasks, sizes, strict=True), lambda entry: entry[1] // _RUNS_AT_ONCE):
        yield [key for key, _ in entries]


def _read_turns(context: Context, plan: TaskPlan, trace_ids: list[str]) -> tuple[dict[str, _WeightedRun], set[str]]:
    """The runs, and the ids of those whose spans are no longer all there."""
    most = context.config.collector.limits.trace_bytes
    readable = [trace for trace in look_up(context.database, trace_ids) if trace.size <= most]
    runs, expired = {}, {trace.trace_id for trace in readable}
    for chunk in in_chunks(readable):
        for trace_id, trace in fetch_traces(context.database, chunk).items():
            row = plan.earlier[trace_id]
            if len(trace.spans) >= row.spans:
                expired.remove(trace_id)
            # Late spans may have made it unreadable, or changed its session. It is then scored again by itself.
            with suppress(Exception):
                run = read_run(trace, context.config)
                if run and (*session_of(run), run.tenant or "") == (row.service, row.session_id, row.tenant):
                    runs[trace_id] = run, row.weight
    return runs, expired


def _grade(
    context: Context, trace_ids: list[str], fresh: Mapping[str, GradedResult], earlier: Mapping[str, _WeightedRun]
) -> GradedResult | None:
    new = [fresh[trace_id] for trace_id in trace_ids if trace_id in fresh]
    turns = [(result.graded.runs[0], result.row["weight"]) for result in new]
    turns += [earlier[trace_id] for trace_id in trace_ids if trace_id in earlier]
    if not turns:
        return None
    if len(turns) == len(new) == 1:
        return GradedResult(replace(new[0].graded, scores={}), new[0].row)
    try:
        graded = replace(grade([run for run, _ in turns], context.config), scores={})
        return GradedResult(graded, graded_row(graded, max(weight for _, weight in turns)))
    except Exception as error:
        logger.error("the conversation of trace %s is left out: %s", trace_ids[0], reason_for(error))
        return None


def _line(key: TaskKey, task: GradedResult | None) -> bytes:
    names = {"service": key.service, "session_id": key.session_id, "part": key.part, "split_tenant": key.split_tenant}
    if task is None:
        return insert_line(names, key.first_arrived, "empty")
    trace_ids = [run.trace_id for run in task.graded.runs]
    columns = {**insert_columns(task.row, task.graded.scores), **names, "trace_ids": trace_ids}
    return insert_line(columns, key.first_arrived, "run")

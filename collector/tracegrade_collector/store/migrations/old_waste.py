"""Gives the runs that were stored before migration 3 their part of their task's waste.

Their spans may be gone, so this works from the stored steps. Those say what each model call wasted and what each tool
call caused, but not which paid for which. Dividing the one in proportion to the other keeps both sums as they were.
"""

from collections import defaultdict
from collections.abc import Iterator

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.results.columns import StepRow
from tracegrade_collector.store.results.rows import arrived_after
from tracegrade_collector.store.results.turn_shares import TurnShare, WasteKey, revise_turns
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_scorers.model.graded import WastePart

WASTE_BY_RUN = 3  # the schema version
_TASKS_AT_ONCE = 500
_WASTEFUL = """arrayExists((kind, waste, retry) -> kind != '' OR ifNull(waste, 0) > 0 OR retry,
    step_list.waste_kind, step_list.waste, step_list.retry)"""

_Cause = tuple[WastePart, str, str | None]  # with the tool and the error


def attribute_old_waste(database: Database) -> None:
    """Safe to repeat. Conversations go first, and whichever run is left is then taken as a task by itself."""
    for table, turns, condition in (
        ("task_rows", "trace_ids", "length(trace_ids) > 1"),
        ("run_rows", "[trace_id]", "cross_turn_retries IS NULL"),
    ):
        for tasks in _wasteful_tasks(database, table, turns, condition):
            shares = {
                id: share for ids, steps in tasks for id, share in zip(ids, _shares(len(ids), steps), strict=True)
            }
            revise_turns(database, look_up(database, shares), shares, only_old=True)


def _wasteful_tasks(
    database: Database, table: str, turns: str, condition: str
) -> Iterator[list[tuple[list[str], list[StepRow]]]]:
    after = "1"
    while rows := database.rows(
        f"""SELECT toUnixTimestamp64Milli(first_arrived_at), trace_id, {turns}, step_list FROM {table} FINAL
        WHERE outcome = 'run' AND {condition} AND {_WASTEFUL} AND {after}
        ORDER BY first_arrived_at, trace_id LIMIT {_TASKS_AT_ONCE}"""
    ):
        yield [(trace_ids, steps) for _, _, trace_ids, steps in rows]
        arrived_ms, trace_id, _, _ = rows[-1]
        after = arrived_after(arrived_ms, trace_id)


def _shares(turns: int, steps: list[StepRow]) -> list[TurnShare]:
    shares = [TurnShare() for _ in range(turns)]
    caused: dict[_Cause, float] = defaultdict(float)
    last_errors: dict[str, str | None] = {}
    for step in steps:
        share, tool, kind, waste = shares[step["turn"]], step["tool"], step["waste_kind"], step["waste"] or 0.0
        share.retried_steps += step["retry"]
        share.priced += 0.0 if tool else step["cost"] or 0.0
        if step["ok"] is False:
            last_errors[tool] = step["error"]
        cause = None if step["redundant"] else last_errors.get(tool)
        if tool and (kind or step["loop"]):
            own = share.waste[WasteKey(kind or "failed_tool", step["model"], step["provider"], tool, cause)]
            own.calls += bool(kind)
            own.loop |= step["loop"]
        if tool or step["ok"] is False:
            direct = min(waste, step["cost"] or 0.0) if kind else 0.0
            caused[kind or "retry", tool, cause] += direct
            caused["carried", tool, cause] += waste - direct
    total = sum(caused.values())
    for step in steps:
        for (part, tool, cause), amount in caused.items() if step["kind"] == "model" and step["waste"] else ():
            if amount:
                key = WasteKey(part, step["model"], step["provider"], tool, cause)
                shares[step["turn"]].waste[key].amount += (step["waste"] or 0.0) * amount / total
    return shares

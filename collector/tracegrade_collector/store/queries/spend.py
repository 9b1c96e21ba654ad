"""Weighted spend and waste. Money belongs to the run that spent it. A task counts once, where its first turn is."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracegrade_collector.common.dimensions import Dimension, has_tasks
from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_collector.store.queries.aggregates import COUNT, count_if, metric_sql, select, total
from tracegrade_collector.store.queries.runs import RunFilter

_PERIODS = {"day": "toString(toDate(started_at))", "month": "formatDateTime(started_at, '%Y-%m')"}
# The rows that `charge_columns` sums. A wasted call that nothing was paid for must not make a model of its own.
CHARGES_OF = {"tool": "tool != ''", "model": "kind != 'tool' AND (kind != 'waste' OR waste > 0)"}
_CALLS_OF = {"tool": "kind = 'tool'", "model": "kind NOT IN ('tool', 'waste', 'other')"}


@dataclass(frozen=True, kw_only=True)
class Spend:
    """Of one group. `cost` is that of the priced calls, and `unpriced_share` the share of calls that it leaves out."""

    names: list[str]
    groups: int  # how many there are, shown or not
    calls: float
    cost: float | None
    waste: float | None
    unpriced_share: float | None
    runs: float | None = None  # a model or a tool has calls, but no runs of its own
    failed_calls: float | None = None  # these four only for a model or a tool
    input_tokens: float | None = None
    cached_input_tokens: float | None = None
    output_tokens: float | None = None


@dataclass(frozen=True, kw_only=True)
class TaskCosts:
    """Of the tasks that began in one group, with all their turns."""

    names: list[str]
    tasks: float = 0
    cost_per_task: float | None = None
    judged_tasks: float = 0
    successful_tasks: float = 0
    cost_per_success: float | None = None


def _names(by: Sequence[Dimension]) -> str:
    return f"[{', '.join(_PERIODS.get(name, f'toString({name})') for name in by)}]" if by else "emptyArrayString()"


def _ranked(by: Sequence[Dimension], limit: int) -> str:
    if not by:
        return ""
    latest = [f"_names[{position}] DESC" for position, name in enumerate(by, 1) if name in _PERIODS]
    order = [*latest, *["_waste DESC NULLS LAST"] * ("tool" in by), "_cost DESC NULLS LAST", "_names"]
    return f"GROUP BY _names ORDER BY {', '.join(order)} LIMIT {limit}"


def charge_columns(kind: str) -> dict[str, str]:
    """The figures of a model or a tool in the `charges` view. A tool's cost is that of asking for it."""
    own = _CALLS_OF[kind]
    return {
        "calls": count_if(own),
        "failed_calls": count_if("failed"),
        "cost": total("request_cost" if kind == "tool" else "cost"),
        "waste": total("waste"),
        "unpriced_share": f"{count_if('unpriced')} / nullIf({count_if(own)}, 0)",
        **{name: total(name) for name in ("input_tokens", "cached_input_tokens", "output_tokens")},
    }


def spend_by(database: Database, by: Sequence[Dimension], where: RunFilter, limit: int) -> list[Spend]:
    """The latest days first, then the groups that cost the most. Tools go by the waste that they caused."""
    if has_tasks(by):
        source, columns = "runs WHERE", _run_columns()
    else:
        kind = "tool" if "tool" in by else "model"
        source, columns = f"charges WHERE {CHARGES_OF[kind]} AND", charge_columns(kind)
    source = f"FROM {source} {where.condition()} {_ranked(by, limit)}"
    return select(database, Spend, source, names=_names(by), groups="count() OVER ()", **columns)


def _run_columns() -> dict[str, str]:
    return {
        "runs": COUNT,
        "calls": total("llm_calls"),
        "cost": metric_sql("spend"),
        "waste": metric_sql("waste"),
        "unpriced_share": metric_sql("unpriced_call_share"),
    }


def total_spend(database: Database, where: RunFilter) -> Spend:
    return spend_by(database, (), where, 1)[0]


def first_start(database: Database, where: RunFilter) -> int:
    return int(database.value(f"SELECT toUnixTimestamp64Milli(min(started_at)) FROM runs WHERE {where.condition()}"))


def task_costs(
    database: Database, by: Sequence[Dimension], groups: Sequence[list[str]], where: RunFilter, success: str | None
) -> list[TaskCosts]:
    """One for each of `groups`. A task succeeded if the score `success` passed it, and failed none of its turns.

    The cost per success is what the priced tasks with a verdict cost, divided by the successes among them.
    """
    columns = {"names": _names(by), "tasks": COUNT, "cost_per_task": metric_sql("cost_per_task")}
    tasks = f"tasks WHERE {where.task_condition()}"
    if success:
        given = f"name = {literal(success)} AND {RunFilter(since_ms=where.since_ms).condition()}"
        passed, failed = (
            f"arrayExists(turn -> turn IN (SELECT trace_id FROM scores WHERE {given} AND {verdict}), trace_ids)"
            for verdict in ("passed", "NOT passed")
        )
        rows = f"(SELECT *, {failed} AS lost, {passed} AND NOT lost AS won FROM {tasks}) WHERE 1"
        spent, priced_wins = total("if(won OR lost, cost_total, NULL)"), count_if("won AND cost_total IS NOT NULL")
        columns |= {
            "judged_tasks": count_if("won OR lost"),
            "successful_tasks": count_if("won"),
            "cost_per_success": f"{spent} / nullIf({priced_wins}, 0)",
        }
    else:
        rows = tasks
    if by:
        rows += f" AND _names IN (SELECT arrayJoin([{','.join(map(literals, groups))}])) GROUP BY _names"
    found = {tuple(row.names): row for row in select(database, TaskCosts, f"FROM {rows}", **columns)}
    return [found.get(tuple(names), TaskCosts(names=names)) for names in groups]

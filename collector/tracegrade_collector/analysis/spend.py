"""Spend and waste by any grouping, with the cost of a task and of a success."""

from collections.abc import Sequence

from tracegrade_collector.analysis.fields import JudgeSpend, SpendFigures, SpendReport, SpendRow
from tracegrade_collector.common.dimensions import Dimension, has_tasks
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.spend import Spend, TaskCosts, spend_by, task_costs, total_spend
from tracegrade_collector.store.state.ledger import paid_to_judges


def spend_report(
    database: Database, by: Sequence[Dimension], where: RunFilter, limit: int, success: str | None
) -> SpendReport:
    groups = spend_by(database, by, where, limit)
    tasks: Sequence[TaskCosts | None] = [None] * len(groups)
    if groups and has_tasks(by):
        tasks = task_costs(database, by, [group.names for group in groups], where, success)
    [all_tasks] = task_costs(database, (), [[]], where, success)
    judges: list[JudgeSpend] = [
        {"day": paid.day, "name": paid.name, "model": paid.model, "calls": paid.calls, "cost": paid.cost}
        for paid in paid_to_judges(database, where.since_ms, where.until_ms)
    ]
    return {
        "by": ",".join(by),
        "rows": [_row(by, group, own, success) for group, own in zip(groups, tasks, strict=True)],
        "groups": groups[0].groups if groups else 0,
        "total": _figures(total_spend(database, where), all_tasks, success),
        "judges": judges,
    }


def _row(by: Sequence[Dimension], group: Spend, tasks: TaskCosts | None, success: str | None) -> SpendRow:
    return {
        "name": " / ".join(name or "(none)" for name in group.names) if len(by) > 1 else group.names[0] or None,
        "names": {dimension: name or None for dimension, name in zip(by, group.names, strict=True)},
        **_figures(group, tasks, success),
        "failed_calls": group.failed_calls,
        "input_tokens": group.input_tokens,
        "cached_input_tokens": group.cached_input_tokens,
        "output_tokens": group.output_tokens,
    }


def _figures(group: Spend, tasks: TaskCosts | None, success: str | None) -> SpendFigures:
    figures: SpendFigures = {
        "runs": group.runs,
        "tasks": tasks.tasks if tasks else None,
        "calls": group.calls,
        "cost": group.cost,
        "waste": group.waste,
        "unpriced_share": group.unpriced_share,
        "cost_per_task": tasks.cost_per_task if tasks else None,
    }
    if tasks and success:
        figures["judged_tasks"] = tasks.judged_tasks
        figures["successful_tasks"] = tasks.successful_tasks
        figures["cost_per_success"] = tasks.cost_per_success
    return figures

"""`tracegrade cost`."""

import sys
from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted, money, percent
from tracegrade._shared.terminal import printable
from tracegrade_collector.analysis.fields import SpendFigures, SpendReport
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.invoice import check_invoice, print_invoice
from tracegrade_collector.commands.screen import Screen, money_column, print_json
from tracegrade_collector.common.dimensions import DIMENSIONS, Dimension, has_tasks, parse_dimensions

_SINCE = "7d"
_ROWS, _MOST_ROWS = 30, 50_000
_SPARE_COLUMNS = ("Runs", "A call", "Wasted", "A task")  # left out in this order, on a narrow screen


@shared.scoped(since=_SINCE)
def cost(
    scope: shared.CommandFilter,
    by: Annotated[
        str, typer.Option(metavar="WHAT", help=f"Group by one or more of {', '.join(DIMENSIONS)}, as in tenant,model.")
    ] = "service",
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="One calendar month in UTC, in place of --since and --until.")
    ] = None,
    success: Annotated[
        str | None, typer.Option(metavar="SCORE", help="Also show the cost per task that passes this score.")
    ] = None,
    invoice: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Compare with OpenAI's or Anthropic's CSV of costs or usage. Repeatable."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST_ROWS, help=f"Show at most this many rows. Default: {_ROWS}, or all with --csv."),
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet, and nothing else.")] = False,
) -> None:
    """Show spend and waste by tenant, user, model, tool, agent or version, or check an invoice."""
    dimensions, days = _dimensions(by), _days_of(month) if month is not None else None
    if (days or invoice) and (scope.since != _SINCE or scope.until):
        raise TracegradeError(f"--{'month' if days else 'invoice'} sets the period, so leave out --since and --until")
    if as_csv and as_json:
        raise TracegradeError("give --csv or --json, not both")
    if invoice and (dimensions != ["service"] or success or limit or as_csv):
        raise TracegradeError("--invoice lists every day and model. It takes no --by, --success, --limit or --csv")
    with Client(url) as client:
        if invoice:
            names = {key: value for key, value in scope.query.items() if key != "since"}
            checked = check_invoice(client, invoice, days, names)
            return print_json(checked) if as_json else print_invoice(checked)
        if days:
            scope = replace(scope, since=str(days[0]), until=str(days[1]))
        query = {"by": ",".join(dimensions), **({"success": success} if success else {}), **scope.query}
        if as_csv:
            return _print_csv(client, {**query, "limit": str(limit or _MOST_ROWS)})
        spend: SpendReport = client.get("/api/cost", limit=limit or _ROWS, **query)
        if as_json:
            return print_json(spend)
        screen = Screen()
        if spend["total"]["runs"]:
            screen.say(f"Spend in {days[0]:%B %Y} (UTC)" if days else f"Spend {scope.period}", "bold")
            _print_table(screen, spend, dimensions, success)
        else:
            screen.say(f"There are {scope.why_empty(client)}.")
    _print_judges(screen, spend)


def _dimensions(text: str) -> list[Dimension]:
    try:
        return parse_dimensions(text)
    except ValueError as error:
        raise TracegradeError(f"--by: {error}") from None


def _days_of(month: str) -> tuple[date, date]:
    """Its first day, and the first day of the next."""
    try:
        first = datetime.strptime(month.strip().replace("/", "-"), "%Y-%m").date()
        return first, (first + timedelta(31)).replace(day=1)
    except (ValueError, OverflowError):
        raise TracegradeError(f"--month: {month[:40]!r} is not a month such as 2026-12") from None


def _print_csv(client: Client, query: dict[str, str]) -> None:
    reply = client.request("GET", "/api/cost.csv", params=query)
    if sys.stdout.isatty():
        sys.stdout.write(printable(reply.content.decode("utf-8-sig").replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(reply.content)


def _print_table(screen: Screen, spend: SpendReport, by: list[Dimension], success: str | None) -> None:
    total, has_total = spend["total"], "tool" not in by
    rows: list[SpendFigures] = [*spend["rows"], *[total] * has_total]
    names = [row["name"] or "(none)" for row in spend["rows"]] + ["Total"] * has_total
    columns = {" / ".join(by).capitalize(): names, **_columns(rows, has_tasks(by), bool(success))}
    for spare in _SPARE_COLUMNS:
        if sum(max(map(len, [title, *cells])) + 2 for title, cells in columns.items()) - 2 > screen.width:
            columns.pop(spare, None)
    screen.table(list(columns), zip(*columns.values(), strict=True), styles=[""] * len(spend["rows"]) + ["bold"])
    if hidden := spend["groups"] - len(spend["rows"]):
        screen.say(f"{hidden:,} more are not shown; see --limit.", "dim")
    if not has_total:
        whole = f"{money(total['cost'])} ({percent(total['unpriced_share'])} unpriced)"
        screen.say(f"A tool's cost is that of asking for it. With the answers, the total is {whole}.", "dim")
    elif has_tasks(by) and any(map(_crosses_groups, rows)):
        screen.say("Some conversations cross these rows or this period. A task counts, whole, where it began.", "dim")
    if success:
        _print_success(screen, total, success)
    if "success_judge" in spend:
        screen.say(f"{success} is a judge, {spend['success_judge']}.", "dim")
    if total["unpriced_share"]:
        screen.say("Unpriced calls are in no sum. Add their [prices], then run tracegrade rescore.", "yellow")


def _columns(rows: list[SpendFigures], of_tasks: bool, with_success: bool) -> dict[str, list[str]]:
    if of_tasks:
        counts = {"Runs": [row["runs"] for row in rows], "Tasks": [row["tasks"] for row in rows]}
        means = {"A task": [row["cost_per_task"] for row in rows]}
        means |= {"A success": [row["cost_per_success"] for row in rows]} if with_success else {}
    else:
        counts = {"Calls": [row["calls"] for row in rows]}
        means = {"A call": list(map(_cost_per_call, rows))}
    return {
        **{title: [f"{count or 0:,.0f}" for count in column] for title, column in counts.items()},
        "Cost": money_column([row["cost"] for row in rows]),
        **{title: money_column(column) for title, column in means.items()},
        "Waste": money_column([row["waste"] for row in rows]),
        "Wasted": [percent(_wasted_share(row)) for row in rows],
        "Unpriced": [percent(row["unpriced_share"]) for row in rows],
    }


def _cost_per_call(row: SpendFigures) -> float | None:
    return None if row["cost"] is None or row["unpriced_share"] or not row["calls"] else row["cost"] / row["calls"]


def _wasted_share(row: SpendFigures) -> float | None:
    return row["waste"] and (row["waste"] / row["cost"] if row["cost"] else None)


def _crosses_groups(row: SpendFigures) -> bool:
    of_tasks = (row["cost_per_task"] or 0) * (row["tasks"] or 0)
    return not row["unpriced_share"] and abs(of_tasks - (row["cost"] or 0)) > 1e-6 * of_tasks


def _print_success(screen: Screen, total: SpendFigures, score: str) -> None:
    judged, tasks = total["judged_tasks"], total["tasks"] or 0
    if not judged:
        return screen.say(f"No task here has a verdict from {score}, so the cost of a success is unknown.", "yellow")
    passed = f"{total['successful_tasks']:,.0f} of {counted(judged, 'task')} passed {score}"
    rest = f" {tasks - judged:,.0f} more have no verdict, and are left out." if tasks - judged >= 0.5 else ""
    screen.say(f"{passed}, so a success costs {money(total['cost_per_success'])}.{rest}")


def _print_judges(screen: Screen, spend: SpendReport) -> None:
    by_name: dict[str, float] = defaultdict(float)
    for paid in spend["judges"]:
        by_name[paid["name"]] += paid["cost"]
    if by_name:
        each = ", ".join(f"{name} {money(amount)}" for name, amount in by_name.items())
        screen.say(f"Apart from this, the collector's judges spent {money(sum(by_name.values()))} in all: {each}.")

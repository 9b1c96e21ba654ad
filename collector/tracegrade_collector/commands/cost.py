"""`tracegrade cost`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade_collector.analysis.wording import dollars, figure, percent
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json


class By(StrEnum):
    SERVICE = "service"
    AGENT = "agent"
    VERSION = "version"
    ENVIRONMENT = "environment"
    TENANT = "tenant"
    USER = "user"
    MODEL = "model"
    TOOL = "tool"
    DAY = "day"


@shared.scoped(since="7d")
def cost(
    scope: shared.CommandFilter,
    by: Annotated[
        By, typer.Option(case_sensitive=False, metavar="WHAT", help=f"Group by {', '.join(By)}.")
    ] = By.SERVICE,
    limit: Annotated[int, typer.Option(min=1, max=50_000, help="Show at most this many rows.")] = 30,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Show spend and waste by tenant, user, model, tool, agent or version."""
    with Client(url) as client:
        spend = client.get("/api/cost", by=by.value, limit=limit, **scope.query)
        if as_json:
            return print_json(spend)
        screen, total = Screen(), spend["total"]
        if not total["tasks"]:
            return screen.say(f"There are {scope.why_empty(client)}.")
    unit = "call" if by in (By.MODEL, By.TOOL) else "task"
    rows = spend["rows"] + [{**total, "name": "Total"}] * (by is not By.TOOL)
    columns = _columns(by.value.capitalize(), rows, unit)
    if sum(max(map(len, [title, *cells])) + 2 for title, cells in columns.items()) - 2 > screen.width:
        del columns[f"A {unit}"]
    screen.say(f"Spend {scope.period}", "bold")
    screen.table(list(columns), zip(*columns.values(), strict=True), styles=[""] * len(spend["rows"]) + ["bold"])
    if hidden := spend["groups"] - len(spend["rows"]):
        screen.say(f"{hidden:,} more are not shown; see --limit.", "dim")
    if by is By.TOOL:
        whole = f"{figure(total['cost'], 'usd')} ({percent(total['unpriced_share'])} unpriced)"
        screen.say(f"A tool's cost is that of asking for it. With the answers, the total is {whole}.", "dim")
    if total["unpriced_share"]:
        screen.say("Unpriced calls are in no sum. Add their [prices], then run tracegrade rescore.", "yellow")


def _columns(title: str, rows: list[dict[str, Any]], unit: str) -> dict[str, list[str]]:
    def amounts(column: list[float | None]) -> list[str]:
        return [dollars(amount, like=max(filter(None, column), default=0)) for amount in column]

    counts = [row[f"{unit}s"] for row in rows]
    each = (None if row["cost"] is None or row["unpriced_share"] else row["cost"] / row[f"{unit}s"] for row in rows)
    return {
        title: [row["name"] or "(none)" for row in rows],
        f"{unit.capitalize()}s": [f"{count:,.0f}" for count in counts],
        "Cost": amounts([row["cost"] for row in rows]),
        f"A {unit}": amounts(list(each)),
        "Waste": amounts([row["waste"] for row in rows]),
        "Wasted": [percent(row["waste"] and row["waste"] / row["cost"]) for row in rows],
        "Unpriced": [percent(row["unpriced_share"]) for row in rows],
    }

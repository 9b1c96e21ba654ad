"""`tracegrade judge check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted, money
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.accuracy_table import ACCURACY_HEADER, accuracy_cells
from tracegrade_collector.commands.screen import Screen, print_json

_SHOWN = 20


class Action(StrEnum):
    CHECK = "check"


@shared.scoped(since="30d")
def judge(
    scope: shared.CommandFilter,
    action: Annotated[Action, typer.Argument(metavar="check", help="Try a judge on the reviewed tasks.")],
    name: Annotated[str | None, typer.Argument(help="A judge in the config, or a ready criterion.")] = None,
    criterion: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The criterion to try, in place of the named judge's own.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model to try, in place of the one under [judge].")
    ] = None,
    max_cost: Annotated[
        float | None,
        typer.Option(min=0, metavar="USD", help="The most to spend. The default is max_cost under [judge]."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The config file, in place of ./tracegrade.toml.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Try a judge's criterion or model on the reviewed tasks, before it goes live.

    Nothing is stored. The exit code is 3 if the judge gave no verdict on some of the tasks.
    """
    from tracegrade_collector.commands.judge_trial import candidate, try_judge
    from tracegrade_scorers.config.loading import load_config

    entry, settings = candidate(load_config(config), name, criterion, model)
    with Client(url) as client:
        tasks = client.get("/api/outcome/tasks", **scope.query)["tasks"]
        if not tasks:
            advice = "Draw some with 'tracegrade review --sample 50', or give an earlier --since"
            raise TracegradeError(f"no task that began {scope.period} has been reviewed. {advice}")
        result = try_judge(client, tasks, entry, settings, max_cost)
        live = [check for check in client.get("/api/outcome", **scope.query)["checks"] if check["name"] == entry.name]
    if as_json:
        print_json(result)
    else:
        screen = Screen()
        paid = f"{counted(result['calls'], 'call')} for {money(result['cost'])}, {result['cached']:,} cached"
        screen.say(f"{result['model']} on {counted(len(tasks), 'reviewed task')}: {paid}", "dim")
        rows = [("This trial", *accuracy_cells(result))]
        rows += [(f"{check['name']}, as it runs now", *accuracy_cells(check)) for check in live]
        screen.table(("Judge", *ACCURACY_HEADER), rows)
        for task in result["disagreements"][:_SHOWN]:
            screen.say()
            print(
                f"{'False alarm' if task['flagged'] else 'Missed'}: {client.url}/runs/{task['trace_id']}/conversation"
            )
            screen.say(result["reasons"].get(task["trace_id"]) or "(no reason)", "dim", indent=4)
        if len(result["disagreements"]) > _SHOWN:
            screen.say(f"--json lists all {len(result['disagreements']):,} disagreements.", "dim")
        for cause, times in result["left_out"].items():
            screen.say(f"Left out, {counted(times, 'task')}: {cause}", "yellow")
    if result["unanswered"] or not result["reviewed"]:
        raise typer.Exit(3)

"""`tracegrade coverage`."""

import sys
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted, money, percent
from tracegrade._shared.terminal import printable
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json


class By(StrEnum):
    path = "path"
    topic = "topic"


@shared.scoped(since="7d")
def coverage(
    scope: shared.CommandFilter,
    suite: Annotated[Path, typer.Argument(metavar="SUITE_DIR", help="The golden suite.")],
    by: Annotated[
        By, typer.Option(case_sensitive=False, help="Compare the tools that are called, or what users ask for.")
    ] = By.path,
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many paths, tools, transitions or topics.")] = 8,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Show what production does that no golden case covers."""
    from tracegrade_scorers.suite.coverage import coverage as measure
    from tracegrade_scorers.suite.loading import load_suite

    golden = load_suite(suite)
    for note in golden.notes:
        print(printable(note), file=sys.stderr)
    with Client(url) as client:
        if by == By.topic:
            return _by_topic(client, scope, {task.id: task.messages for task in golden.tasks}, limit, suite, as_json)
        live = client.get("/api/paths", **scope.query)
        if not live["runs"]:
            raise TracegradeError(f"there are {scope.why_empty(client)}")
    result = measure(golden, live)
    result |= {key: result[key][:limit] for key in ("paths", "tools", "transitions")}
    if as_json:
        print_json(result)
    else:
        _print(result, scope.period, suite)


def _by_topic(
    client: Client, scope: shared.CommandFilter, cases: dict[str, list[str]], limit: int, suite: Path, as_json: bool
) -> None:
    from tracegrade_collector.commands.topics import print_coverage

    result = client.request("POST", "/api/topics/coverage", params=scope.query, json={"cases": cases}).json()
    if not result["tasks"]:
        raise TracegradeError(f"there are {scope.why_empty(client)}")
    if as_json:
        print_json(result)
    else:
        print_coverage(result, limit, scope, suite)


def _print(result: dict[str, Any], period: str, suite: Path) -> None:
    screen, uncovered = Screen(), result["uncovered"]
    unpriced = f"{percent(result['unpriced_share'])} of runs unpriced"
    screen.say(f"{counted(result['runs'], 'run')} {period}: {money(result['cost'])} spent, {unpriced}", "dim")
    shares = f"{percent(uncovered['run_share'])} of runs and {percent(uncovered['cost_share'])} of spend"
    screen.say(f"{shares} use a tool or a transition that no case covers.", "bold")
    if result["unread_share"]:
        screen.say(f"The rarest paths, {percent(result['unread_share'])} of runs, were not examined.", "yellow")
    gaps = [(entry["tool"], entry) for entry in result["tools"]]
    gaps += [(f"{entry['from']} → {entry['to']}", entry) for entry in result["transitions"]]
    if gaps:
        screen.say()
        rows = [(name, f"{entry['runs']:,.0f}", percent(entry["run_share"])) for name, entry in gaps]
        screen.table(("Not covered", "Runs", "Share"), rows)
        screen.say()
        screen.say("The largest such paths", "bold cyan")
    for path in result["paths"]:
        stretches = ((tool, len(list(calls))) for tool, calls in groupby(path["path"]))
        screen.say(" → ".join(tool + f" ×{calls}" * (calls > 1) for tool, calls in stretches)[:400], indent=2)
        size = f"{counted(path['runs'], 'run')}, {percent(path['cost_share'])} of spend"
        screen.say(f"{size}, such as {path['example']}", "dim", indent=4)
    if result["stale_cases"]:
        screen.say()
        screen.say("Cases that production no longer resembles", "bold cyan")
    for case in result["stale_cases"]:
        screen.say(f"{case['id']}: {' → '.join(case['path']) or 'no tool'}", indent=2)
    if gaps:
        screen.say()
        screen.say(f"To cover the largest: tracegrade promote --uncovered 3 --suite {suite}", "dim")

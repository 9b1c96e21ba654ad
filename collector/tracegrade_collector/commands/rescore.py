"""`tracegrade rescore`."""

import time
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, CollectorError, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json

_LINE_SECONDS = 10
_NO_SCORER = ". It waits for a collector with the scorer role (of several shards, the first), and none is running."


def rescore(
    since: shared.Since,
    until: shared.Until = None,
    service: shared.Service = None,
    wait: Annotated[bool, typer.Option(help="Whether to show the progress until the job is done.")] = True,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Apply new prices, dialects, rules or scorers to stored traces.

    The collector does the work, with the config that it was started with, and goes on after Ctrl-C or a restart. The
    same command then shows its progress again.
    """
    with Client(url) as client:
        asked = {"since": since, "until": until, "service": service}
        status = client.request("POST", "/api/rescore", "INGEST", json=asked).json()
        if wait:
            try:
                status = _follow(client, status)
            except CollectorError as error:
                raise TracegradeError(f"the rescore was started, but cannot be followed: {error}") from error
    if as_json:
        return print_json(status)
    screen = Screen()
    if not status["finished"]:
        return screen.say(f"The collector is rescoring {counted(status['total'], 'trace')}.")
    screen.say(f"Rescored {counted(status['done'] - status['without_spans'], 'trace')}.")
    if status["without_spans"]:
        screen.say(f"{status['without_spans']:,} more stay as they were: their spans are no longer kept.", "yellow")


def _follow(client: Client, status: dict[str, Any]) -> dict[str, Any]:
    """A bar on a terminal; in a log, a line every ten seconds."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, ours, last_line = Console(stderr=True, highlight=False), status["id"], time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("Rescoring", total=status["total"])
        while not status["finished"]:
            time.sleep(0.25)
            status = client.get("/api/rescore")
            if status["id"] != ours:
                raise TracegradeError("another rescore has taken the place of this one")
            bar.update(row, completed=status["done"])
            is_idle = not status.get("scorer_running", True)
            if time.monotonic() - last_line >= _LINE_SECONDS and (is_idle or not console.is_terminal):
                last_line = time.monotonic()
                console.print(f"Rescored {status['done']:,} of {status['total']:,} traces{_NO_SCORER * is_idle}")
    return status

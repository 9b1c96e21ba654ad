"""`tracegrade review`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, CollectorError, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json

_COUNTS = ("size", "reviewed", "skipped")


@shared.scoped(since="7d")
def review(
    scope: shared.CommandFilter,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=2000, help="Draw a queue of this many tasks at random.")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the reviews as CSV, or with --sample the new queue, to be filled in. - is standard output.",
        ),
    ] = None,
    import_file: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", help="Store the reviews in this CSV file.")
    ] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --import, the reviewer of the rows that name none.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Draw tasks for people to review, or move reviews in and out as CSV.

    With no option, it lists the queues. Drawing and importing take the ingest token, if the collector has one.
    """
    if import_file and (sample or export):
        raise TracegradeError("--import goes with neither --sample nor --export")
    if reviewer and not import_file:
        raise TracegradeError("--reviewer goes with --import. The review page asks for each reviewer's name")
    if as_json and export and (str(export) == "-" or not sample):
        raise TracegradeError("--export writes CSV, so leave --json out")
    with Client(url) as client:
        if import_file:
            _import(client, import_file, reviewer, as_json)
        elif sample:
            _draw(client, scope, sample, export, as_json)
        elif export:
            found = len(client.get("/api/reviews", **scope.query)["reviews"])
            _save(export, client.request("GET", "/api/reviews.csv", params=scope.query).content)
            print(f"Wrote {counted(found, 'review')} of tasks that began {scope.period}.", file=sys.stderr)
        else:
            _list(client, as_json)


def _draw(client: Client, scope: shared.CommandFilter, size: int, export: Path | None, as_json: bool) -> None:
    try:
        queue = client.request("POST", "/api/review-queues", "REVIEW", json={"size": size, **scope.query}).json()
    except CollectorError as error:
        if error.status == 409 and not client.get("/api/runs", limit=1, **scope.query)["runs"]:
            raise TracegradeError(f"there are {scope.why_empty(client)}") from error
        raise
    if export:
        _save(export, client.request("GET", f"/api/review-queues/{queue['id']}.csv").content)
    if as_json:
        print_json(queue)
    elif str(export) != "-":
        drawn = len(queue["items"])
        fewer = ", which is all that are left to review" if drawn < size else ""
        print(f"Drew {counted(drawn, 'task')} that began {scope.period}{fewer}.")
        print(f"Review them at {client.url}/review/{queue['id']}")


def _import(client: Client, file: Path, reviewer: str | None, as_json: bool) -> None:
    from tracegrade._shared.text_files import read_text

    options = {"params": {"reviewer": reviewer} if reviewer else {}, "headers": {"Content-Type": "text/csv"}}
    content = read_text(file).encode("utf-8-sig")
    try:
        done = client.request("POST", "/api/reviews.csv", "REVIEW", content=content, **options).json()
    except CollectorError as error:
        if error.status not in (400, 404):
            raise
        raise TracegradeError(f"{file}, {str(error).partition(': ')[2]}. Nothing was stored") from error
    if not done["stored"]:
        raise TracegradeError(f"{file}: no row has a verdict. Write pass, fail or skip in the column 'passed'")
    if as_json:
        return print_json(done)
    unanswered = f" Left out: {counted(done['unanswered'], 'row')} with no verdict." if done["unanswered"] else ""
    print(f"Stored {counted(done['stored'], 'review')}.{unanswered}")


def _list(client: Client, as_json: bool) -> None:
    found = client.get("/api/review-queues")
    if as_json:
        return print_json(found)
    screen = Screen()
    if not found["queues"]:
        return screen.say("There is no queue yet. Draw one with: tracegrade review --sample 50")
    rows = (
        (f"{client.url}/review/{queue['id']}", queue["drawn_at"][:10], *(f"{queue[key]:,}" for key in _COUNTS))
        for queue in found["queues"]
    )
    screen.table(("Queue", "Drawn", "Tasks", "Reviewed", "Skipped"), rows)


def _save(path: Path, content: bytes) -> None:
    if str(path) == "-":
        sys.stdout.buffer.write(content)
        return
    try:
        path.write_bytes(content)
    except OSError as error:
        raise TracegradeError(f"{path}: {error.strerror}") from error

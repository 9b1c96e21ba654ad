"""`tracegrade audit`."""

import sys
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json


def audit(
    since: shared.Since = "30d",
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=9999, help="Show at most this many entries.")] = 100,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Show who deleted, restored or exported data, or made or revoked a token.

    The newest entry comes first. This takes the same tokens as 'delete'.
    """
    with Client(url) as client:
        found = client.request("GET", "/api/audit", "ADMIN", params={"since": since, "limit": limit + 1}).json()
    entries = found["entries"][:limit]
    if as_json:
        print_json({"entries": entries})
    elif entries:
        rows = (
            (each["time"][:19].replace("T", " "), each["actor"], each["address"], each["action"], each["detail"])
            for each in entries
        )
        Screen().table(("Time (UTC)", "Who", "From", "Action", "Detail"), rows, figures=False)
    else:
        print("The audit log has no entry in that period.")
    if len(found["entries"]) > limit:
        print("tracegrade: there are older entries in that period. Raise --limit to see them", file=sys.stderr)

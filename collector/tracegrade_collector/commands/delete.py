"""`tracegrade delete`."""

import sys
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable


def _ids(meaning: str) -> Any:
    return typer.Option(metavar="ID", help=f"{meaning} Repeatable.")


def delete(
    trace: Annotated[list[str] | None, _ids("Delete this trace.")] = None,
    session: Annotated[list[str] | None, _ids("Delete every trace of this session, in any service.")] = None,
    user: Annotated[list[str] | None, _ids("Delete every trace of this user.")] = None,
    tenant: Annotated[list[str] | None, _ids("Delete every trace of this tenant.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the traces, and delete nothing.")] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Delete traces for good, with their runs, tasks, scores, verdicts and reviews.

    If the collector has tokens, this takes TRACEGRADE_ADMIN_TOKEN, or else the ingest and the read token together.
    """
    kinds = {"trace": trace, "session": session, "user": user, "tenant": tenant}
    given = [(kind, values) for kind, values in kinds.items() if values]
    if len(given) != 1:  # two selectors would be ambiguous
        raise TracegradeError("give one of --trace, --session, --user and --tenant")
    ((kind, values),) = given
    if not all(value.strip() and printable(value) == value for value in values):
        raise TracegradeError(f"--{kind} is empty, or is not text")
    with Client(url) as client:
        asked = {"by": kind, "values": values, "dry_run": dry_run}
        done = client.request("POST", "/api/delete", "ADMIN", json=asked, timeout=None).json()
    may_be_open = done.get("may_be_open")
    if done["traces"]:
        print(f"{'Would delete' if dry_run else 'Deleted'} {done['traces']:,} trace(s).")
    else:
        print(f"No stored trace names that {kind} yet." if may_be_open else f"Nothing is stored for that {kind}.")
    if may_be_open:
        will = "would" if dry_run else "will"
        print(f"A run that is still open {will} be deleted when it ends, if it turns out to be that {kind}'s.")
    if table := done["otel_table"]:
        print(f"tracegrade: {printable(table)} is not ours to alter; delete the spans there too", file=sys.stderr)

"""`tracegrade backup`."""

import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, CollectorError, Url
from tracegrade._shared.errors import TracegradeError

MANIFEST = "tracegrade-backup.json"
ACCESS_SUFFIX = ".access.zst"  # of the pieces with the named tokens and the audit log


def backup(
    file: Annotated[
        Path, typer.Argument(help="The zip file to write. An existing file is replaced once the backup is complete.")
    ],
    url: Url = DEFAULT_URL,
) -> None:
    """Copy everything that a running collector stores into one file.

    The named tokens and the audit log are copied too if you have the tokens that 'delete' takes.
    """
    from rich.console import Console
    from rich.progress import track

    if file.exists() and not file.is_file():
        raise TracegradeError(f"{file} is not a file. Give a name such as {file / 'tracegrade.zip'}")
    try:
        with Client(url) as client, tempfile.TemporaryDirectory(prefix=".tracegrade-", dir=file.parent) as folder:
            plan = client.request("GET", "/api/backup", timeout=None).json()
            unfinished = Path(folder, "backup")
            unfinished.touch(0o600)
            with unfinished.open("wb") as output:
                with zipfile.ZipFile(output, "w") as archive:
                    archive.writestr(MANIFEST, json.dumps(plan["manifest"]))
                    hidden = not sys.stderr.isatty()
                    pieces = track(plan["pieces"], "Copying", console=Console(stderr=True), disable=hidden)
                    for number, piece in enumerate(pieces):
                        if rows := client.request("GET", "/api/backup/piece", params=piece).content:
                            archive.writestr(f"{piece['table']}/{number:06}.native.zst", rows)
                    _copy_access(client, plan, archive)
                os.fsync(output.fileno())
            unfinished.replace(file)
    except OSError as error:
        raise TracegradeError(f"cannot write {file}: {error.strerror}") from error
    print(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def _copy_access(client: Client, plan: dict[str, Any], archive: zipfile.ZipFile) -> None:
    try:
        for number, piece in enumerate(plan.get("access_pieces", ())):
            if rows := client.request("GET", "/api/backup/access", "ADMIN", params=piece).content:
                archive.writestr(f"{piece['table']}/{number:06}{ACCESS_SUFFIX}", rows)
    except CollectorError as error:
        if error.status not in (401, 403):
            raise
        left_out = "the named tokens and the audit log are" if plan["has_tokens"] else "the audit log is"
        print(f"tracegrade: {left_out} left out, since only an administrator may copy that", file=sys.stderr)

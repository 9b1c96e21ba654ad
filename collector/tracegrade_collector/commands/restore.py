"""`tracegrade restore`."""

import json
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable
from tracegrade_collector.commands.backup import ACCESS_SUFFIX, MANIFEST


def restore(
    file: Annotated[Path, typer.Argument(help="A file from 'tracegrade backup'.")], url: Url = DEFAULT_URL
) -> None:
    """Load a backup into a running collector, on either engine.

    Its store must be empty, or the one that the backup came from. If it is interrupted, run it again.
    """
    from rich.console import Console
    from rich.progress import track

    try:
        with zipfile.ZipFile(file) as archive, Client(url) as client:
            manifest = json.loads(archive.read(MANIFEST))
            if damaged := archive.testzip():
                raise TracegradeError(f"{file}: {damaged} is damaged; nothing was restored")
            begun = client.request("POST", "/api/restore", "ADMIN", json=manifest).json()
            names = [name for name in archive.namelist() if name.endswith(".native.zst")]
            for name in track(names, "Restoring", console=Console(stderr=True), disable=not sys.stderr.isatty()):
                _send_piece(client, archive, name)
            client.request("POST", "/api/restore/end", "ADMIN", json=manifest, timeout=None)
            # Last, because a collector that asked for no token does once it has the named ones.
            access = [name for name in archive.namelist() if name.endswith(ACCESS_SUFFIX)]
            for name in access:
                _send_piece(client, archive, name)
    except OSError as error:
        raise TracegradeError(f"cannot read {file}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise TracegradeError(f"{file} is not a whole Tracegrade backup") from error
    for kind in map(printable, begun["expired"]):
        advice = f"To keep them, raise collector.retention.{kind}_days and restore again"
        print(f"tracegrade: some of its {kind} are past the store's retention, and expire. {advice}", file=sys.stderr)
    print(f"Restored {file} into {client.url}.")
    if any(name.startswith("access_tokens/") for name in access):
        print("Its named tokens work here. Check them with: tracegrade token list")


def _send_piece(client: Client, archive: zipfile.ZipFile, name: str) -> None:
    table = {"table": name.partition("/")[0]}
    client.request("POST", "/api/restore/piece", "ADMIN", params=table, content=archive.read(name))

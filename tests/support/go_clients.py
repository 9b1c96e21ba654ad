"""The Go programs in tests/clients, built into the cache. `make test-clients` builds them and runs their tests."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.clickhouse import LIBRARY

SOURCE = Path(__file__).parents[1] / "clients"


def _folder():
    """Named after the sources, so that a program is never older than they are."""
    sources = sorted([*SOURCE.glob("go.*"), *SOURCE.glob("*/*.go")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return LIBRARY.parent / f"clients-{digest[:12]}"


def go_program(name):
    """Without it, the test is skipped."""
    if not (path := _folder() / name).exists():
        pytest.skip(f"needs the Go program {name}: install Go, and run `make test-clients`")
    return path


def build():
    if not shutil.which("go"):
        print("Go is not installed, so the programs in tests/clients are not built.")
    elif not all((_folder() / main.parent.name).exists() for main in SOURCE.glob("*/main.go")):
        print("Building the programs in tests/clients; the first time takes a few minutes.", flush=True)
        command = ["go", "build", "-o", f"{_folder()}/", "./..."]
        subprocess.run(command, cwd=SOURCE, env={**os.environ, "CGO_ENABLED": "0"}, check=True)


if __name__ == "__main__":
    build()

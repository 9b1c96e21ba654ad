"""Runs the installed `tracegrade` command."""

import os
import subprocess
import sys
from pathlib import Path

TRACEGRADE = str(Path(sys.executable).with_name("tracegrade"))


def tracegrade(*arguments, env=None, timeout=150, **options):
    return subprocess.run(
        [TRACEGRADE, *map(str, arguments)],
        env={**os.environ, "COLUMNS": "160", **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )

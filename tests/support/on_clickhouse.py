"""Runs pytest with every collector storing on a fresh ClickHouse endpoint.

python -m tests.support.on_clickhouse server|shards [PYTEST ARGUMENTS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.clickhouse import LIBRARY, MISSING, one_server
from tests.support.shards import two_shards


def main(layout, *arguments):
    if not LIBRARY.exists():
        sys.exit(f"This {MISSING}")
    start = {"server": one_server, "shards": two_shards}[layout]
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as endpoint:
        chosen = {"TRACEGRADE_TEST_CLICKHOUSE": endpoint.url, "TRACEGRADE_TEST_CLUSTER": endpoint.cluster or ""}
        return subprocess.call([sys.executable, "-m", "pytest", *arguments], env=os.environ | chosen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""MLflow and Phoenix under the same load, on their default SQLite stores. A span counts once it is in the database."""

import http.client
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from environments import environment, python_of
from load import Load

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.ports import reserved_port

SETTLE_SECONDS = 15
_HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
_HEALTH = {"mlflow": "/health", "phoenix": "/healthz"}
# Worker processes and senders to try; the best counts. More senders only make SQLite's writers wait for each other.
_SETTINGS = {"mlflow": [(1, 2), (2, 4)], "phoenix": [(1, 2)]}
_MOST_UNSTORED = 4096  # Phoenix acknowledges from a queue in memory


@dataclass
class Peer:
    spans_per_second: float
    ready_seconds: float
    bytes_per_span: float


def measure(name: str, load: Load, seconds: float) -> Peer:
    tries = [_try(name, workers, senders, load, seconds) for workers, senders in _SETTINGS[name]]
    return Peer(
        max(each.spans_per_second for each in tries),
        min(each.ready_seconds for each in tries),
        min(each.bytes_per_span for each in tries),
    )


def _try(name: str, workers: int, senders: int, load: Load, seconds: float) -> Peer:
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "store.db")
        with _server(name, workers, database) as (port, ready_seconds):
            time.sleep(SETTLE_SECONDS)
            empty = _size(database)
            sent, started = [0] * senders, time.monotonic()

            def keep_sending(number: int) -> None:
                while time.monotonic() < started + seconds:
                    if sum(sent) - _stored(database) > _MOST_UNSTORED:
                        time.sleep(0.2)
                    elif _ask(port, "POST", "/v1/traces", load.request()) == 200:
                        sent[number] += 512

            with ThreadPoolExecutor(senders) as pool:
                list(pool.map(keep_sending, range(senders)))
            while _stored(database) < sum(sent) and time.monotonic() < started + seconds + 120:
                time.sleep(0.2)
            spans, elapsed = _stored(database), time.monotonic() - started
        return Peer(spans / elapsed, ready_seconds, (_size(database) - empty) / spans)


@contextmanager
def _server(name: str, workers: int, database: Path) -> Iterator[tuple[int, float]]:
    python, port, store = python_of(name), reserved_port(), f"sqlite:///{database}"
    if name == "mlflow":
        command = ["-m", "mlflow", "server", f"--backend-store-uri={store}", f"--port={port}", f"--workers={workers}"]
        variables = environment(PATH=f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}")
    else:
        _keep_phoenix_on_loopback(Path(python).parents[1])
        command = ["-m", "phoenix.server.main", "serve"]
        settings = {"HOST": "127.0.0.1", "PORT": port, "GRPC_PORT": reserved_port(), "SQL_DATABASE_URL": store}
        variables = environment(**{f"PHOENIX_{key}": str(value) for key, value in settings.items()})
        variables["PHOENIX_WORKING_DIR"] = str(database.parent)
    log, started = database.with_name("log"), time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            [python, *command], cwd=database.parent, env=variables, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while _ask(port, "GET", _HEALTH[name]) != 200:
            if process.poll() is not None or time.monotonic() > started + 300:
                raise SystemExit(f"{name} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield port, time.monotonic() - started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _keep_phoenix_on_loopback(home: Path) -> None:
    """Its gRPC port has no setting for the address."""
    (source,) = home.glob("lib/*/site-packages/phoenix/server/grpc_server.py")
    if "[::]:" in (text := source.read_text()):
        source.write_text(text.replace("[::]:", "127.0.0.1:"))


def _ask(port: int, method: str, path: str, body: bytes | None = None) -> int | None:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, body, _HEADERS)
        return connection.getresponse().status
    return None


def _stored(database: Path) -> int:
    """By row number, which costs the peer nothing."""
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=60)) as connection:
        return connection.execute("SELECT coalesce(max(rowid), 0) FROM spans").fetchone()[0]


def _size(database: Path) -> int:
    """Of the pages in use, so without a write-ahead log or free space."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        pages, free, size = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size

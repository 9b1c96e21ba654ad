"""Search over a million spans, and the CSV of 200,000 runs.

    python benchmarks/big_store.py

8,192 runs of the standard load are sent and scored. SQL then copies them as in `store_growth.py`, but without their
spans, which neither search nor the export reads. Times are those of whole requests; CPU time is this process's.
"""

import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from load import SPANS_PER_TRACE, Load

from tracegrade_collector.common.settings import Settings
from tracegrade_collector.server.startup import Collector
from tracegrade_collector.store.engine.database import Database
from tracegrade_scorers.config.model import Config

SEED_RUNS = 8192
_NEEDLE = "ORD-48213-B"


def fill(folder: Path, bodies: Iterable[bytes]) -> None:
    """Sends them to a collector on this folder, and waits until all is scored."""
    settings = Settings(data=folder, http_port=0, grpc_port=0, settle=0.5)
    with Collector(settings, Config()) as running, httpx.Client(base_url=running.url, timeout=120) as http:
        for body in bodies:
            http.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
        while http.get("/api/status").json()["settling"]:
            time.sleep(0.5)


def standard_requests() -> Iterator[bytes]:
    load = Load(variety=SEED_RUNS)
    return (load.request(512 * SPANS_PER_TRACE) for _ in range(SEED_RUNS // 512))


@contextmanager
def opened(folder: Path) -> Iterator[tuple[Database, httpx.Client]]:
    settings = Settings(data=folder, http_port=0, grpc_port=0)
    with (
        Collector(settings, Config(), scoring=False) as running,
        httpx.Client(base_url=running.url, timeout=300) as http,
    ):
        yield running.state.database, http


def copy(database: Database, numbers: range) -> None:
    for table in ("run_rows", "search_rows"):
        database.execute(f"CREATE TABLE IF NOT EXISTS seed_{table} ENGINE = Log AS SELECT * FROM {table}")
        for number in numbers:
            times = (f"{time} - INTERVAL {15 * number} MINUTE AS {time}" for time in ("started_at", "first_arrived_at"))
            replaced = f"lower(hex(sipHash128(trace_id, {number}))) AS trace_id, {', '.join(times)}"
            database.execute(f"INSERT INTO {table} SELECT * REPLACE ({replaced}) FROM seed_{table}")
    while database.value("SELECT count() FROM system.merges"):
        time.sleep(1)


def searches(database: Database, http: httpx.Client) -> None:
    """The median of five, with the engine's cache of conditions emptied before each."""
    with_needle = f"SELECT * REPLACE (text || ' {_NEEDLE.lower()}' AS text) FROM seed_search_rows LIMIT 1"
    database.execute(f"INSERT INTO search_rows {with_needle}")
    requests = database.column("SELECT input FROM seed_run_rows LIMIT 2000")
    words = [word for word, _ in Counter(" ".join(requests).split()).most_common() if len(word) > 4]
    typed = {
        "an id that one run has": _NEEDLE,
        "a rare word": words[-1],
        "a common word": words[0],
        "one letter": "e",
        "an absent word": "chargeback",
        "a phrase": " ".join(requests[0].split()[3:8]),
        "an absent phrase of common words": " ".join([words[0], words[1]] * 3),
        "two quoted words and a filter": f'"{words[0]}" "{words[50]}" tool:issue_refund',
    }
    print(f"search over {database.value('SELECT sum(spans) FROM runs'):,} spans")
    for name, text in typed.items():
        walls, cpus = [], []
        for _ in range(5):
            database.execute("SYSTEM DROP QUERY CONDITION CACHE")
            wall, cpu = time.perf_counter(), time.process_time()
            page = http.get("/api/runs", params={"q": text}).raise_for_status().json()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        took = f"{statistics.median(walls):.2f} s, {statistics.median(cpus):.2f} s of CPU"
        print(f"  {name}: {took}, total {json.dumps(page['total'])}", flush=True)


def export(database: Database, http: httpx.Client) -> None:
    cpu = time.process_time()
    with http.stream("GET", "/api/runs.csv") as reply:
        size = sum(map(len, reply.raise_for_status().iter_raw()))
    cpu = time.process_time() - cpu
    print(f"CSV of {database.value('SELECT count() FROM runs'):,} runs: {size / 1e6:.0f} MB, {cpu:.1f} s of CPU")


def report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), standard_requests())
        with opened(Path(folder)) as (database, http):
            copy(database, range(1, 16))
            searches(database, http)
            copy(database, range(16, 25))
            export(database, http)


if __name__ == "__main__":
    report()

"""Look-ups, the runs list and every dashboard panel at 1 M and at 10 M spans.

100,000 spans are sent and scored. SQL then copies them, with new ids, ever further into the past, a quarter of an
hour a copy. Panels cover the last hour, so their window holds the same data at both sizes.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
from big_store import fill, opened
from load import SPANS_PER_REQUEST, Load

from tracegrade_collector.store.engine.database import Database

sys.path.append(str(ROOT := Path(__file__).parents[1]))
from tests.grafana.plugin import in_backend, in_browser

SEED_SPANS = 100_000
_COPY_SECONDS = 900
_LOOK_UPS = {
    "a run's record": "/api/runs/{}",
    "a run's page": "/api/traces/{}/waterfall",
    "the runs list": "/api/runs",
}


def report(load: Load) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), (load.request(5 * SPANS_PER_REQUEST) for _ in range(SEED_SPANS // SPANS_PER_REQUEST // 5)))
        with opened(Path(folder)) as (database, http):
            now = int(time.time())
            for table in ("span_rows", "run_rows"):
                database.execute(f"CREATE TABLE seed_{table} ENGINE = Log AS SELECT * FROM {table}")
            times = []
            for copies in (range(1, 10), range(10, 100)):
                for number in copies:
                    _copy(database, number)
                while database.rows("SELECT count() FROM system.merges")[0][0]:
                    time.sleep(2)
                times.append(_milliseconds(http, database, now))
    small, large = times
    for name in _LOOK_UPS:
        print(
            f"{name}: {small[name]:.0f} ms at 1 M spans, {large[name]:.0f} ms at 10 M, {large[name] / small[name]:.1f}×"
        )
    panels = sorted(small.keys() - _LOOK_UPS.keys(), key=lambda name: large[name] / small[name], reverse=True)
    medians = [statistics.median(sizes[name] for name in panels) for sizes in times]
    print(
        f"{len(panels)} panel queries: median {medians[0]:.0f} ms at 1 M spans, {medians[1]:.0f} ms at 10 M; grew most:"
    )
    for name in panels[:4]:
        print(f"  {name}: {small[name]:.0f} ms, {large[name]:.0f} ms, {large[name] / small[name]:.1f}×")


def _copy(database: Database, number: int) -> None:
    seconds = number * _COPY_SECONDS

    def replaced(trace_id: str, *times: str) -> str:
        earlier = "".join(f", {time} - INTERVAL {seconds} SECOND AS {time}" for time in times)
        return f"lower(hex(sipHash128({trace_id}, {number}))) AS {trace_id}{earlier}"

    spans = f"{replaced('TraceId', 'Timestamp', 'ArrivedAt')}, Slot - {seconds // 10} AS Slot"
    runs = replaced("trace_id", "started_at", "first_arrived_at", "last_arrived_at")
    for table, columns in (("span_rows", spans), ("run_rows", runs)):
        database.execute(f"INSERT INTO {table} SELECT * REPLACE ({columns}) FROM seed_{table}")


def _milliseconds(http: httpx.Client, database: Database, now: int) -> dict[str, float]:
    """The median of five requests, each for another trace from anywhere in the store."""
    trace_ids = [row[0] for row in database.rows("SELECT trace_id FROM run_rows ORDER BY rand() LIMIT 100")]

    def median(method: str, path: str, sql: str = "") -> float:
        times = []
        for trace_id in random.sample(trace_ids, 5):
            body = in_backend(in_browser(sql, {"trace_id": trace_id}), now - 3600, now, 30)
            started = time.perf_counter()
            http.request(method, path.format(trace_id), content=body, timeout=120).raise_for_status()
            times.append(time.perf_counter() - started)
        return statistics.median(times) * 1000

    times = {name: median("GET", path) for name, path in _LOOK_UPS.items()}
    for file in sorted(ROOT.glob("deploy/grafana/dashboards/*.json")):
        board = json.loads(file.read_text("utf-8"))
        for panel in board["panels"]:
            for target in panel["targets"]:
                name = f"{board['title']} / {panel['title']} ({target['refId']})"
                times[name] = median("POST", "/sql?default_format=Native", target["rawSql"])
    return times

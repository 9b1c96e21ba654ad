"""Ingest beside a ready-made insert into one plain table, and beside the OpenTelemetry Collector's ClickHouse exporter.

Everywhere, a span counts once it is synced to disk. The CPU time of every process is given too, as they share cores.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import ingest
import pytest
from load import Load

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.clickhouse import clickhouse_node, run_on
from tests.support.otelcol import otelcol, to_clickhouse

SECONDS, SENDERS = 6, 32
_SYNCED = "fsync_after_insert = 1, fsync_part_directory = 1"
# The spans' columns with the default codec, and no index, view or partition.
_PLAIN = f"ENGINE = MergeTree ORDER BY (TraceId, SpanId) SETTINGS {_SYNCED} AS SELECT * FROM span_rows LIMIT 0"
# By default the exporter acknowledges from a queue in memory. These are its two ways to batch, and wait for the insert.
_BATCH = {"sizer": "items", "min_size": 8192, "flush_timeout": "200ms"}
_EXPORTERS = {
    "exporter, batching itself": {
        "async_insert": False,
        "sending_queue": {"wait_for_result": True, "batch": _BATCH},
    },
    "exporter, async inserts": {
        "connection_params": {"async_insert": "1", "wait_for_async_insert": "1"},
        "sending_queue": {"enabled": False},
    },
}


class Round(NamedTuple):
    spans: int
    seconds: float
    cpu_seconds: dict[str, float]  # by process

    @property
    def rate(self) -> float:
        return self.spans / self.seconds

    @property
    def cpu_per_span(self) -> float:
        return sum(self.cpu_seconds.values()) / self.spans


def _wait_until_idle(pids: list[int]) -> None:
    """So that what is left of starting them is not counted."""
    for _ in range(20):
        before = ingest.cpu_seconds(pids)
        time.sleep(1)
        if ingest.cpu_seconds(pids) - before < 0.1:
            return


def _timed(work: Callable[[], tuple[int, float]], **processes: list[int]) -> Round:
    _wait_until_idle([pid for pids in processes.values() for pid in pids])
    before = {name: ingest.cpu_seconds(pids) for name, pids in processes.items()}
    spans, seconds = work()
    return Round(spans, seconds, {name: ingest.cpu_seconds(pids) - before[name] for name, pids in processes.items()})


def _flooded(served: ingest.Served, load: Load, **others: list[int]) -> Round:
    flood = partial(ingest.send_for, served, "grpc", load, SENDERS, SECONDS)
    return _timed(flood, senders=[os.getpid()], collector=served.process_ids(), **others)


def _check_stored(done: Round, count: str | bytes) -> None:
    if int(count) != done.spans:
        sys.exit(f"{done.spans} spans were acknowledged and {int(count)} stored")


def _plain_table(load: Load) -> Round:
    with ingest.ready_made(load, "plain", _PLAIN) as insert:
        return _timed(lambda: ingest.insert_for(insert, SECONDS), engine=[os.getpid()])


def _ours(load: Load, *flags: str, **others: list[int]) -> Round:
    with ingest.serve(ingest.NEVER, flags=flags) as served:
        done = _flooded(served, load, **others)
        _check_stored(done, served.ask("/sql", "SELECT count() FROM span_rows"))
        return done


def _ours_on_server(load: Load) -> Round:
    with tempfile.TemporaryDirectory() as folder, clickhouse_node(Path(folder)) as node:
        return _ours(load, "--clickhouse", node.url, ClickHouse=[node.process.pid])


def _exporter(load: Load, options: dict[str, object]) -> Round:
    with (
        tempfile.TemporaryDirectory() as folder,
        clickhouse_node(Path(folder, "clickhouse")) as node,
        otelcol(Path(folder), to_clickhouse(f"tcp://127.0.0.1:{node.ports.tcp}", timeout="60s", **options)) as theirs,
    ):
        for table in ("otel_traces", "otel_traces_trace_id_ts"):
            run_on(node.url, f"ALTER TABLE otel.{table} MODIFY SETTING {_SYNCED}")
        done = _flooded(ingest.Served(theirs.process, theirs.http, theirs.grpc, 0), load, ClickHouse=[node.process.pid])
        _check_stored(done, run_on(node.url, "SELECT count() FROM otel.otel_traces"))
        return done


def _race(rounds: int, ours: Callable[[], Round], baselines: dict[str, Callable[[], Round]]) -> None:
    entrants = {**baselines, "Tracegrade": ours}
    played = [{name: play() for name, play in entrants.items()} for _ in range(rounds)]
    for name in entrants:
        in_order = sorted((each[name] for each in played), key=lambda one: one.rate)
        middle = in_order[len(in_order) // 2]
        cpu = ", ".join(f"{process} {seconds:.1f}" for process, seconds in middle.cpu_seconds.items())
        print(
            f"{name}: {middle.rate:,.0f} spans/s ({in_order[0].rate:,.0f} to {in_order[-1].rate:,.0f}); "
            f"CPU seconds in {middle.seconds:.1f} s: {cpu}; {middle.cpu_per_span * 1e6:.1f} µs a span"
        )
    for name in baselines:
        rate = median(each["Tracegrade"].rate / each[name].rate for each in played)
        cpu_ratio = median(each["Tracegrade"].cpu_per_span / each[name].cpu_per_span for each in played)
        print(f"Tracegrade has {rate:.0%} of the rate of '{name}', with {cpu_ratio:.2f}× its CPU time a span")


def against_plain_table(load: Load, rounds: int) -> None:
    _race(rounds, partial(_ours, load), {"plain table": partial(_plain_table, load)})


def against_exporter(load: Load, rounds: int) -> None:
    exporters = {name: partial(_exporter, load, options) for name, options in _EXPORTERS.items()}
    try:
        _race(rounds, partial(_ours_on_server, load), exporters)
    except pytest.skip.Exception as missing:
        print(f"not run: it {missing}")

"""Acknowledged spans per second, beside a baseline: the same rows inserted ready-made into the same tables.

    python benchmarks/ingest.py [--seconds 10] [--senders 32] [--only floor grpc http latency]

This process sends; the collector is a real `tracegrade serve`.
"""

import argparse
import http.client
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
from environments import environment
from load import SPANS_PER_REQUEST, SPANS_PER_TRACE, Load

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
NEVER = "86400"  # as --settle: nothing is scored
FLOOR_BATCH = 10_240
_ALL_ACCEPTED = (b"", b"\n\0")  # the OpenTelemetry Collector adds an empty `partial_success`


def cpu_seconds(pids: list[int]) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def by_process(spent: Counter[str], count: int) -> str:
    parts = ", ".join(f"{name} {seconds / count * 1000:.2f}" for name, seconds in spent.items())
    return f"{spent.total() / count * 1000:.2f} ms ({parts})"


@dataclass
class Served:
    process: subprocess.Popen
    http: str
    grpc: str
    ready_seconds: float

    def ask(self, path: str, body: str | None = None) -> bytes:
        with closing(http.client.HTTPConnection(self.http)) as connection:
            connection.request("POST" if body else "GET", path, body)
            return connection.getresponse().read()

    def process_ids(self) -> list[int]:
        """Of the collector, its scoring process, and that one's workers. Linux only."""
        pids = [self.process.pid]
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):  # the thread has just ended
                    pids += map(int, children.read_text().split())
        return pids

    def cpu_by_process(self) -> Counter[str]:
        pids = self.process_ids()
        groups = {"collector and engine": pids[:1], "scoring process": pids[1:2], "workers": pids[2:]}
        return Counter({name: cpu_seconds(group) for name, group in groups.items()})

    def peak_megabytes(self) -> float:
        peaks = (re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in self.process_ids())
        return sum(int(peak[1]) for peak in peaks) / 1024


@contextmanager
def serve(settle: str, config: str = "", flags: Sequence[str] = ()) -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        flags = ["--data", f"{folder}/data", "--http-port", "0", "--grpc-port", "0", "--settle", settle, *flags]
        Path(folder, "tracegrade.toml").write_text(config)
        command, variables = [sys.executable, "-m", "tracegrade", "serve", *flags], environment(TRACEGRADE_MASK_KEY="k")
        started = time.monotonic()
        with log.open("w") as stderr:
            process = subprocess.Popen(command, stderr=stderr, cwd=folder, env=variables)
        try:
            while not (ready := re.search(r"HTTP: http://(\S+)\s+gRPC: http://(\S+)\s", log.read_text())):
                if process.poll() is not None:
                    sys.exit("the collector did not start")
                time.sleep(0.02)
            yield Served(process, *ready.groups(), time.monotonic() - started)
        finally:
            process.terminate()
            process.wait()
            sys.stderr.writelines(line for line in log.read_text().splitlines(True) if not line.startswith("Ready"))


@contextmanager
def sender(served: Served, protocol: str) -> Iterator[Callable[[bytes], bool]]:
    """A connection of its own. The value sends one request and says whether it was acknowledged."""

    def over_grpc(body: bytes) -> bool:
        try:
            return channel.unary_unary(EXPORT)(body) in _ALL_ACCEPTED
        except grpc.RpcError:
            return False

    def over_http(body: bytes) -> bool:
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
        reply = connection.getresponse()
        return reply.read() in _ALL_ACCEPTED and reply.status == 200

    with (
        grpc.insecure_channel(served.grpc, [("grpc.use_local_subchannel_pool", 1)]) as channel,
        closing(http.client.HTTPConnection(served.http)) as connection,
    ):
        yield over_grpc if protocol == "grpc" else over_http


def send_for(
    served: Served, protocol: str, load: Load, senders: int, seconds: float, spans_per_request: int = SPANS_PER_REQUEST
) -> tuple[int, float]:
    """Acknowledged spans, and the seconds that they took. Any OTLP receiver will do."""
    started = time.monotonic()

    def keep_sending(_: int) -> int:
        acknowledged = 0
        with sender(served, protocol) as send:
            while time.monotonic() < started + seconds:
                acknowledged += spans_per_request * send(load.request(spans_per_request))
        return acknowledged

    with ThreadPoolExecutor(senders) as pool:
        spans = sum(pool.map(keep_sending, range(senders)))
    return spans, time.monotonic() - started


def flood(
    served: Served, protocol: str, load: Load, senders: int, seconds: float, spans_per_request: int = SPANS_PER_REQUEST
) -> tuple[int, float]:
    """As `send_for`, and checks that our collector has stored what it acknowledged."""
    spans, elapsed = send_for(served, protocol, load, senders, seconds, spans_per_request)
    if (stored := int(served.ask("/sql", "SELECT count() FROM span_rows"))) != spans:
        sys.exit(f"{spans} spans were acknowledged and {stored} stored")
    return spans, elapsed


@contextmanager
def ready_made(load: Load, table: str = "span_rows", definition: str = "") -> Iterator[Callable[[], float]]:
    """The value inserts FLOOR_BATCH rows in the engine's own format, and gives the seconds that this took."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    from tracegrade_collector.store.engine.connection import EmbeddedEngine
    from tracegrade_collector.store.migrations.runner import migrate
    from tracegrade_collector.store.spans.rows import insert_spans
    from tracegrade_scorers.reading.otlp.protobuf import spans_from_request

    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedEngine(Path(folder))) as engine:
        migrate(engine)
        spans = spans_from_request(ExportTraceServiceRequest.FromString(load.request(FLOOR_BATCH)))
        insert_spans(engine, spans, int(time.time() * 1000))
        # In the order sent, and with ids of their own each time: merges would shrink repeated rows to nothing.
        block = engine.execute(
            """SELECT * REPLACE (concat(substring(TraceId, 1, 24), '@@@@@@@@') AS TraceId) FROM span_rows
            ORDER BY cityHash64(TraceId), Timestamp FORMAT Native"""
        )
        if definition:
            engine.execute(f"CREATE TABLE {table} {definition}")
        numbers = itertools.count()

        def insert() -> float:
            rows = block.replace(b"@@@@@@@@", b"%08x" % next(numbers))
            started = time.monotonic()
            engine.insert(table, rows, "Native")
            return time.monotonic() - started

        yield insert


def insert_for(insert: Callable[[], float], seconds: float) -> tuple[int, float]:
    """Spans, and the seconds that they took."""
    spans, spent = 0, 0.0
    while spent < seconds:
        spans, spent = spans + FLOOR_BATCH, spent + insert()
    return spans, spent


def floor(load: Load, seconds: float) -> float:
    with ready_made(load) as insert:
        spans, spent = insert_for(insert, seconds)
    return spans / spent


def latency(load: Load) -> None:
    with serve(NEVER) as served:
        for protocol in ("grpc", "http"):
            with sender(served, protocol) as send:
                times = []
                for _ in range(40):
                    body, started = load.request(SPANS_PER_TRACE), time.monotonic()
                    assert send(body)
                    times.append(time.monotonic() - started)
            print(f"one sender, one trace, {protocol}: median {statistics.median(times) * 1000:.0f} ms")


def main() -> None:
    parts = ["floor", "grpc", "http", "latency"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--senders", type=int, default=32)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    load = Load()
    print(f"load   {len(load.request()) / SPANS_PER_REQUEST:.0f} bytes a span, {options.senders} senders")
    floor_rate = floor(load, options.seconds) if "floor" in options.only else None
    if floor_rate:
        print(f"floor  {floor_rate:>9,.0f} spans/s")
    for protocol in (name for name in ("grpc", "http") if name in options.only):
        with serve(NEVER) as served:
            spans, elapsed = flood(served, protocol, load, options.senders, options.seconds)
            share = f", {spans / elapsed / floor_rate:.0%} of the floor" if floor_rate else ""
            print(
                f"{protocol:<6} {spans / elapsed:>9,.0f} spans/s{share}; ready in {served.ready_seconds:.1f} s;"
                f" peak {served.peak_megabytes():,.0f} MB"
            )
    if "latency" in options.only:
        latency(load)


if __name__ == "__main__":
    main()

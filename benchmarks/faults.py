"""Kills, an outage, overload and malformed requests, against a real `tracegrade serve` on loopback. Linux only.

    python benchmarks/faults.py [--only kills outage overload malformed] [--kills 200] [--malformed 100000]

It takes up to an hour, and exits 1 if anything was lost, doubled or left unanswered.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from fault_senders import Ledger, Malformed, keep_retrying, offer, running, stock_exporter
from ingest import Served
from load import SPANS_PER_TRACE, Load

from tests.support.clickhouse import LIBRARY, MISSING, clickhouse_node
from tests.support.collector import serve

MEMORY_BOUND_MB = 2048


def peak_megabytes(served) -> float:
    return Served(served.process, "", "", 0).peak_megabytes()


def audit(served, ledger: Ledger, scored: bool = True) -> bool:
    """Checks that every acknowledged trace is in the store."""
    spans = dict(served.sql("SELECT TraceId, count() FROM otel_traces GROUP BY TraceId"))
    lost = sum(max(0, SPANS_PER_TRACE - spans.get(trace, 0)) for trace in ledger.traces)
    doubled = sum(max(0, spans.get(trace, 0) - SPANS_PER_TRACE) for trace in ledger.traces)
    print(f"  {ledger.spans:,} spans acknowledged, {ledger.retries:,} retries: {lost} lost, {doubled} doubled")
    wrong = 0
    if scored:
        served.wait_until_scored(600)
        runs = dict(served.sql("SELECT trace_id, groupArray(llm_calls) FROM runs GROUP BY trace_id"))
        wrong = sum(runs.get(trace) != [4] for trace in ledger.traces)
        print(f"  {len(ledger.traces) - wrong:,} of {len(ledger.traces):,} runs scored whole and exactly once")
    return bool(ledger.traces) and not (lost or doubled or wrong or "Traceback" in served.log.read_text())


def kills(folder: Path, load: Load, count: int) -> bool:
    print(f"{count} kill -9 under load, over HTTP and gRPC")
    ledger, rng, now = Ledger(), random.Random(0), {}
    with ExitStack() as stack:
        for life in range(count + 1):
            served = now["served"] = stack.enter_context(serve(folder))
            if not life:
                senders = stack.enter_context(ExitStack())
                for protocol in ("http", "grpc") * 3:
                    senders.enter_context(running(keep_retrying, lambda: now["served"], protocol, load, ledger, 2))
            before = ledger.spans
            while ledger.spans == before and served.process.poll() is None:
                time.sleep(0.01)
            # Every third kill waits for scoring to be under way, however slow the machine is.
            while life % 3 == 0 and not served.metric('scored_traces_total{outcome="run"}'):
                time.sleep(0.2)
            time.sleep(rng.uniform(0, 1))
            if life < count:
                served.process.kill()
                served.process.wait()
        senders.close()
        return audit(served, ledger)


def outage(folder: Path, load: Load) -> bool:
    print("The ClickHouse server is killed, and is back after 60 s")
    if not LIBRARY.exists():
        print(f"  this {MISSING}")
        return False
    ledger = Ledger()
    with ExitStack() as stack:
        store = stack.enter_context(clickhouse_node(folder / "store"))
        served = stack.enter_context(serve(folder, "--clickhouse", store.url))
        with ExitStack() as senders:
            for protocol in ("http", "grpc"):
                senders.enter_context(running(keep_retrying, lambda: served, protocol, load, ledger, 0.5))
            stock = senders.enter_context(running(stock_exporter, served.url))
            time.sleep(10)
            store.process.kill()
            time.sleep(60)
            alive = served.http.get("/healthz").status_code == 200
            stack.enter_context(clickhouse_node(folder / "store", store.ports))
            back, before = time.monotonic(), ledger.spans
            while ledger.spans == before and time.monotonic() < back + 60:
                time.sleep(0.05)
            print(f"  the first span was acknowledged {time.monotonic() - back:.1f} s after it was back")
            time.sleep(10)
        sent, kept = stock.result(), served.value("SELECT count() FROM otel_traces WHERE ServiceName = 'stock'")
        print(f"  a stock exporter, at 100 spans a second, lost {sent - kept:,} of {sent:,}")
        print(f"  peak memory {peak_megabytes(served):,.0f} MB")
        return audit(served, ledger) and alive


def overload(folder: Path, load: Load) -> bool:
    """On two cores the senders cannot always reach ten times the plain rate, so it is also tried with masking on."""
    (folder / "masked").mkdir()
    (folder / "masked" / "tracegrade.toml").write_text('[collector.masking]\nrules = ["pii"]')
    print("Up to twelve times the load that it can take, for 20 s: plain, then with masking at the collector")
    held, multiples = zip(*(overload_once(folder / name, load) for name in ("plain", "masked")), strict=True)
    return all(held) and max(multiples) >= 10


def overload_once(folder: Path, load: Load) -> tuple[bool, float]:
    """Whether the collector held, and how many times its capacity was offered."""
    ledger = Ledger()

    def probe(stop: threading.Event) -> list[float]:
        waits = []
        while not stop.wait(0.1):
            started = time.monotonic()
            served.http.get("/healthz").raise_for_status()
            waits.append(time.monotonic() - started)
        return waits

    with serve(folder, "--settle", 86400, env={"TRACEGRADE_MASK_KEY": "k"}) as served:
        capacity = offer(served.url, load, ledger, seconds=8, connections=32)[200] / 8
        with running(probe) as probed:
            replies = offer(served.url, load, ledger, seconds=20, connections=900, rate=12 * capacity)
        multiple, (first, *waits), peak = replies.total() / 20 / capacity, probed.result(), peak_megabytes(served)
        print(f"  it takes {capacity:,.0f} requests/s; {multiple:.1f} times that were offered: {dict(replies)}")
        print(f"  peak memory {peak:,.0f} MB; /healthz answered {len(waits)} times, the slowest in {max(waits):.2f} s")
        print(f"  its first call, which connects behind 900 senders, took {first:.2f} s")
        recovered = served.post(load.request()).status_code == 200
        held = set(replies) <= {200, 503} and peak < MEMORY_BOUND_MB and max(waits) < 5
        return audit(served, ledger, scored=False) and held and recovered, multiple


def malformed(folder: Path, load: Load, count: int) -> bool:
    print(f"{count:,} malformed requests, among good ones")
    ledger = Ledger()

    def send_some(seed: int) -> Counter:
        replies: Counter = Counter()
        with Malformed(served, load, seed) as sender:
            while replies.total() - replies[200] - replies["OK"] < count / 8 and replies.total() < count / 3:
                replies[sender.send_one()] += 1
        return replies

    with serve(folder) as served:
        with (
            running(keep_retrying, lambda: served, "http", load, ledger, 0.5),
            running(keep_retrying, lambda: served, "grpc", load, ledger, 0.5),
            ThreadPoolExecutor(8) as pool,
        ):
            replies = sum(pool.map(send_some, range(8)), Counter())
        harmless = replies.pop(200, 0) + replies.pop("OK", 0)
        print(f"  {replies.total():,} refused: {dict(replies)}; {harmless:,} more were damaged and still valid")
        clear = set(replies) <= {400, 403, 415, "INVALID_ARGUMENT"}
        return audit(served, ledger) and clear and replies.total() >= count and not ledger.retries


def main() -> None:
    parts = ["kills", "outage", "overload", "malformed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--malformed", type=int, default=100_000)
    options = parser.parse_args()
    faults: dict[str, Callable[[Path, Load], bool]] = {
        "kills": partial(kills, count=options.kills),
        "outage": outage,
        "overload": overload,
        "malformed": partial(malformed, count=options.malformed),
    }
    load, failed = Load(variety=512), []
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            passed = faults[name](Path(folder), load)
        print("  passed" if passed else "  FAILED", flush=True)
        failed += [] if passed else [name]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

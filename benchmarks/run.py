"""Tracegrade and its peers, side by side in one run. Linux only; about 35 minutes in all.

    python benchmarks/run.py [PART ...]

The peers are installed into .venv-peers/ on first use. All traffic stays on loopback.
"""

import argparse
import compileall
import os
import platform
from collections import defaultdict
from pathlib import Path
from statistics import median

import file_growth
import ingest
import peer_servers
import store_growth
import workloads
from environments import probe
from load import Load

ROUNDS = 3  # in turns, because a shared machine's speed drifts


def servers(load: Load) -> None:
    peers = {name: peer_servers.measure(name, load, 20) for name in ("mlflow", "phoenix")}
    for name, peer in peers.items():
        print(
            f"{name}: {peer.spans_per_second:,.0f} spans/s, ready in {peer.ready_seconds:.1f} s, "
            f"{peer.bytes_per_span:,.0f} bytes of disk a span"
        )
    fastest = max(peer.spans_per_second for peer in peers.values())
    rates, starts = defaultdict(list), []
    for _ in range(ROUNDS):
        rates["floor"].append(ingest.floor(load, 15))
        for protocol in ("grpc", "http"):
            with ingest.serve(ingest.NEVER) as served:
                spans, seconds = ingest.flood(served, protocol, load, 32, 20)
                rates[protocol].append(spans / seconds)
                starts.append(served.ready_seconds)
    floor = median(rates.pop("floor"))
    print(f"the engine's floor: {floor:,.0f} spans/s")
    for protocol, measured in rates.items():
        rate = median(measured)
        print(
            f"{protocol}: {rate:,.0f} spans/s ({min(measured):,.0f} to {max(measured):,.0f}), "
            f"{rate / fastest:.0f}× the faster peer, {rate / floor:.0%} of the floor"
        )
    rate, disk = workloads.scored(load, 60)
    print(f"every trace scored: {rate:,.0f} spans/s, {rate / fastest:.1f}× the faster peer's ingest alone")
    quickest, smallest = min(p.ready_seconds for p in peers.values()), min(p.bytes_per_span for p in peers.values())
    print(f"ready in {median(starts):.1f} s, 1/{quickest / median(starts):.1f} of the quicker peer's time")
    print(f"disk: {disk:.0f} bytes a span, 1/{smallest / disk:.1f} of the smaller peer's")


def other_loads(load: Load) -> None:
    ingest.latency(load)
    print(f"OTLP/JSON: {workloads.as_json(load, 15):,.0f} spans/s")
    print(f"masking at the collector: {workloads.masked(load, 15):,.0f} spans/s")
    print(f"long histories: {workloads.long_histories(15)}")


def tool_call(_: Load) -> None:
    for name in ("tracegrade", "openllmetry", "openinference", "langfuse"):
        traced, bare = map(float, probe(name, "tool_call.py").split()[-2:])
        print(f"{name}: {traced:.0f} µs, {traced / bare:.2f}× a bare span's {bare:.0f} µs")


def replay(_: Load) -> None:
    for peer, script, variants in (
        ("agentevals", "matching.py", (5, 50)),
        ("pydantic-evals", "harness.py", ("sync", "async")),
    ):
        for variant in variants:
            rounds = [[float(probe(name, script, variant)) for name in ("tracegrade", peer)] for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            label = f"{script.removesuffix('.py')}, {variant}"
            print(f"{label}: {ours:,.0f} µs; {peer} {theirs:,.0f} µs, {theirs / ours:.1f}× ours")


PARTS = {
    "servers": servers,
    "other-loads": other_loads,
    "tool-call": tool_call,
    "replay": replay,
    "files": file_growth.report,
    "store": store_growth.report,
    "memory": lambda load: print(workloads.soak(load, 10)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for package in ("instrumentation", "scorers", "collector"):  # as pip has done for the peers
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    load = Load()
    for part in parts:
        print(f"\n== {part}", flush=True)
        PARTS[part](load)


if __name__ == "__main__":
    main()

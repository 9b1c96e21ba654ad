"""Tracegrade and its peers, side by side in one run. Linux only; about 50 minutes in all.

    python benchmarks/run.py [PART ...]

The peers are installed into .venv-peers/ on first use. All traffic stays on loopback.
"""

import argparse
import compileall
import os
import platform
from pathlib import Path
from statistics import median

import big_store
import chats
import disk
import file_growth
import ingest
import ingest_baselines
import peer_servers
import store_growth
import workloads
from chat_load import made_up_chats
from environments import probe
from load import Load

PEERS = ("mlflow", "phoenix")
ROUNDS = 3  # interleaved, because a shared machine's speed drifts


def one_round(load: Load) -> dict[str, float]:
    figures = {}
    for name in PEERS:
        peer = peer_servers.measure(name, load, 15)
        figures |= {name: peer.spans_per_second, f"{name} ready": peer.ready_seconds}
        figures[f"{name} disk"] = peer.bytes_per_span
    figures["floor"] = ingest.floor(load, 10)
    for protocol in ("grpc", "http"):
        with ingest.serve(ingest.NEVER) as served:
            spans, seconds = ingest.flood(served, protocol, load, 32, 20)
            figures |= {protocol: spans / seconds, "ready": served.ready_seconds}
    figures["scored"], figures["disk"] = workloads.scored(load, 40)
    return figures


def servers(load: Load) -> None:
    rounds = [one_round(load) for _ in range(ROUNDS)]
    middle = {name: median(each[name] for each in rounds) for name in rounds[0]}
    fastest = max(middle[name] for name in PEERS)
    for name in (*PEERS, "floor", "grpc", "http", "scored"):
        lowest, *_, highest = sorted(each[name] for each in rounds)
        rate = middle[name]
        ratios = f"{rate / fastest:.1f}× the faster peer, {rate / middle['floor']:.1%} of the floor"
        print(f"{name}: {rate:,.0f} spans/s ({lowest:,.0f} to {highest:,.0f}), {ratios}")
    for figure, unit in (("ready", "s"), ("disk", "bytes a span")):
        theirs = {name: middle[f"{name} {figure}"] for name in PEERS}
        listed = ", ".join(f"{name} {value:,.1f}" for name, value in theirs.items())
        share = min(theirs.values()) / middle[figure]
        print(f"{figure}: {middle[figure]:,.1f} {unit}, 1/{share:.1f} of the better peer's ({listed})")


def scoring(load: Load) -> None:
    for workers in (1, 2):
        print(f"--workers {workers}: {workloads.scored(load, 40, workers=workers)[0]:,.0f} spans/s")


def other_loads(load: Load) -> None:
    ingest.latency(load)
    print(f"OTLP/JSON: {workloads.as_json(load, 15):,.0f} spans/s")
    print(f"masking at the collector: {workloads.masked(load, 15):,.0f} spans/s")
    print(f"long histories: {workloads.long_histories(15)}")


def tool_call(_: Load) -> None:
    for name in ("tracegrade", "openllmetry", "openinference", "langfuse"):
        traced, bare = map(float, probe(name, "tool_call.py").split()[-2:])
        print(f"{name}: {traced:.0f} µs, {traced / bare:.2f}× a bare span's {bare:.0f} µs")


def other_traffic(_: Load) -> None:
    print(probe("tracegrade", "other_traffic.py"))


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
    "plain-table": lambda load: ingest_baselines.against_plain_table(load, ROUNDS),
    "exporter": lambda load: ingest_baselines.against_exporter(load, ROUNDS),
    "scoring": scoring,
    "chats": lambda _: (chats.per_turn(made_up_chats()), chats.growth()),
    "other-loads": other_loads,
    "tool-call": tool_call,
    "other-traffic": other_traffic,
    "replay": replay,
    "files": lambda load: file_growth.report(load, ROUNDS),
    "store": store_growth.report,
    "big-store": lambda _: big_store.report(),
    "disk": lambda _: disk.report([]),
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

"""The CPU time that chats cost the collector: to store them, to score them too, and for one more turn of a long one.

    python benchmarks/chats.py [FILE ...] [--only turns growth]

The files are recorded conversations, such as tau-bench's. Without any, chats of the same shape are made up.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from statistics import median

from chat_load import Chat, made_up_chats, recorded_chats, requests_of, rounds
from ingest import NEVER, Served, by_process, sender, serve
from workloads import runs_scored

_SETTLE = "1"


def play(served: Served, bodies: list[bytes], runs: int) -> Counter[str]:
    """Sends them, and waits for so many more runs. Returns each process's CPU time."""
    before, wanted = served.cpu_by_process(), runs_scored(served) + runs
    with sender(served, "http") as send:
        assert all(map(send, bodies))
    time.sleep(float(_SETTLE))
    while runs_scored(served) < wanted:
        time.sleep(0.2)
    return served.cpu_by_process() - before


def warm_up(served: Served, scoring: bool) -> None:
    """Imports and the price list are paid for once, and not by the load."""
    for traces in rounds(made_up_chats(100, turns=2, seed=1), seed=1):
        with sender(served, "http") as send:
            wanted = runs_scored(served) + len(traces) * scoring
            assert all(map(send, requests_of(traces)))
        while runs_scored(served) < wanted:
            time.sleep(0.2)
    while not is_idle(served):  # with nothing to score, the scoring process may still be starting
        pass


def is_idle(served: Served) -> bool:
    before = served.cpu_by_process()
    time.sleep(1)
    return (served.cpu_by_process() - before).total() < 0.15


def per_turn(chats: list[Chat], *flags: str) -> None:
    """A round is sent once the one before it is scored, as when people take longer to answer than `--settle`."""
    load = [(requests_of(traces), len(traces)) for traces in rounds(chats)]
    load = [each for each in load if each[1] >= len(chats) / 10]  # the last few chats would only measure idling
    turns, size = sum(count for _, count in load), sum(len(body) for bodies, _ in load for body in bodies)
    print(f"{len(chats)} chats, {len(load)} rounds, {turns:,} turns of {size / turns / 1000:.0f} KB")
    totals = []
    for scoring in (False, True):
        with serve(_SETTLE if scoring else NEVER, flags=flags) as served:
            warm_up(served, scoring)
            spent = sum((play(served, bodies, count * scoring) for bodies, count in load), Counter())
        totals.append(spent.total())
        print(f"a turn, {'stored and scored' if scoring else 'stored'}: {by_process(spent, turns)}", flush=True)
    print(f"{totals[1] / totals[0]:.1f} times")


def growth(chats_at_once: int = 3, further: int = 5) -> None:
    """The median of the next few turns. Each resends its whole history, so the later ones are also larger."""
    costs = []
    with serve(_SETTLE) as served:
        warm_up(served, scoring=True)
        for turns in (20, 190):
            load = list(rounds(made_up_chats(chats_at_once, turns + further), seed=turns))
            play(served, requests_of([trace for traces in load[:turns] for trace in traces]), turns * chats_at_once)
            time.sleep(3)  # for the merges
            spent = [play(served, requests_of(traces), chats_at_once).total() for traces in load[turns:]]
            costs.append(median(spent) / chats_at_once)
            print(f"one more turn after {turns}: {costs[-1] * 1000:.0f} ms", flush=True)
    print(f"{costs[1] / costs[0]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", choices=["turns", "growth"], default=["turns", "growth"])
    parser.add_argument("--workers", help="as for tracegrade serve")
    options = parser.parse_args()
    if "turns" in options.only:
        flags = ["--workers", options.workers] if options.workers else []
        per_turn(recorded_chats(options.files) if options.files else made_up_chats(), *flags)
    if "growth" in options.only:
        growth()


if __name__ == "__main__":
    main()

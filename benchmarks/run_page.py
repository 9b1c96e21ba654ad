"""What opening a long run, and stepping through it, cost the collector and its senders.

    python benchmarks/run_page.py

Every model call resends the history. One sender sends a small request every 50 ms throughout.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from chat_load import Chat, Reply, requests_of, rounds
from ingest import Served, sender, serve
from load import Load

PRESSES, PRESSES_A_SECOND = 20, 5


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def step_through(served: Served, addresses: list[str]) -> list[float]:
    """No request is cancelled, which is the worst that a browser could do."""
    with ThreadPoolExecutor(len(addresses)) as pool:
        presses = []
        for address in addresses:
            presses.append(pool.submit(timed, served.ask, address))
            time.sleep(1 / PRESSES_A_SECOND)
    return [press.result() for press in presses]


def report(served: Served, title: str, action: Callable[[], list[float]]) -> None:
    load, acknowledged = Load(variety=8), []
    for pid in served.process_ids():
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    with ThreadPoolExecutor(1) as pool, sender(served, "http") as send:
        doing = pool.submit(action)
        while not doing.done():
            acknowledged.append(timed(send, load.request(8)))
            time.sleep(0.05)
    print(
        f"  {title}: {median(doing.result()) * 1000:.0f} ms, peak {served.peak_megabytes():.0f} MB;",
        f"acknowledged in {median(acknowledged) * 1000:.0f} ms, at most {max(acknowledged) * 1000:.0f} ms",
        flush=True,
    )


def measure(calls: int) -> None:
    replies = [Reply(calls=[("read", {"line": line}, f"text of line {line} " * 9, False)]) for line in range(calls)]
    [[spans]] = rounds([Chat("You fix bugs.", [("Fix the bug.", replies)])])
    bodies, page = requests_of([spans]), f"/api/traces/{spans[0].trace_id}/waterfall"
    print(f"{calls} calls, {sum(map(len, bodies)) / 1e6:.1f} MB")
    with serve("2") as served:
        with sender(served, "http") as send:
            assert all(map(send, bodies))
        while not json.loads(served.ask("/api/status"))["runs_last_hour"]:
            time.sleep(0.5)
        report(served, "idle", lambda: [timed(time.sleep, 3)])
        report(served, "opening", lambda: [timed(served.ask, page)])
        addresses = [f"{page}/{row['id']}" for row in json.loads(served.ask(page))["rows"]]
        report(served, "first steps", lambda: step_through(served, addresses[1 : PRESSES + 1]))
        report(served, "last steps", lambda: step_through(served, addresses[-PRESSES:]))


if __name__ == "__main__":
    for length in (50, 500):
        measure(length)

"""Scores history again with today's config. The request and progress are in the store, so any process can ask, and
a restart resumes where it stopped. Each has its own key and a single writer.
"""

import os
import time
from collections.abc import Callable, Collection
from typing import Any

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.history import count_history, history_after
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.state.values import load_state, save_state

_REQUEST, _PROGRESS = "rescore.request", "rescore.progress"
BATCH = 500

State = dict[str, Any]


def _filter_of(request: State) -> RunFilter:
    names = {"service": request["service"]} if request["service"] else {}
    return RunFilter(names=names, since_ms=request["since_ms"], until_ms=request["until_ms"])


def rescore_status(database: Database) -> State | None:
    request, progress = load_state(database, _REQUEST), load_state(database, _PROGRESS)
    if request is None:
        return None
    if progress is None or progress["id"] != request["id"]:
        progress = {"done": 0, "without_spans": 0, "finished": False}
    asked = {key: request[key] for key in ("id", "since", "until", "service", "total")}
    return asked | {key: progress[key] for key in ("done", "without_spans", "finished")}


def request_rescore(database: Database, asked: State, since_ms: int | None, until_ms: int | None, now_ms: int) -> None:
    """The same request as the running job joins that job. Any other replaces it."""
    running = rescore_status(database)
    if running and not running["finished"] and all(running[key] == value for key, value in asked.items()):
        return
    request = {**asked, "id": os.urandom(8).hex(), "since_ms": since_ms, "until_ms": until_ms, "asked_ms": now_ms}
    save_state(database, _REQUEST, request | {"total": count_history(database, _filter_of(request), now_ms)})


class Rescorer:
    """`score` returns how many of the traces still have their spans."""

    def __init__(
        self, database: Database, score: Callable[[Collection[str]], int], has_room: Callable[[], bool]
    ) -> None:
        self._database, self._score, self._has_room = database, score, has_room

    def run(self) -> None:
        while self.step():
            time.sleep(0.02)  # gives the scoring loop a turn

    def step(self) -> bool:
        """One batch. True if there may be another."""
        request = load_state(self._database, _REQUEST)
        if request is None:
            return False
        progress = load_state(self._database, _PROGRESS)
        if progress is None or progress["id"] != request["id"]:
            progress = {"id": request["id"], "last": (0, ""), "done": 0, "without_spans": 0, "finished": False}
        if progress["finished"] or not self._has_room():
            return False
        batch = history_after(self._database, _filter_of(request), request["asked_ms"], progress["last"], BATCH)
        if batch:
            progress["without_spans"] += len(batch) - self._score([trace_id for _, trace_id in batch])
            progress["last"], progress["done"] = batch[-1], progress["done"] + len(batch)
        progress["finished"] = len(batch) < BATCH
        save_state(self._database, _PROGRESS, progress)
        return not progress["finished"]

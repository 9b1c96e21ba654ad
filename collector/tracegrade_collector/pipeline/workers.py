"""Processes that grade slices of a large batch side by side. They hold no state, and never touch the store."""

import multiprocessing
import os
import queue
import signal
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection

from tracegrade_collector.pipeline.grading import GradedRun, Skipped, ToGrade, grade_rows
from tracegrade_collector.store.spans.rows import TraceRows
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gc_tuning import collect_garbage_less_often


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Each starts when it is first needed, and ends when its pipe closes, so none outlives a killed collector."""

    def __init__(self, count: int, config: Config) -> None:
        self.count, self._config = count, config
        self._idle: queue.LifoQueue[Connection | None] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(None)

    def grade_rows(self, rows: TraceRows, wanted: Mapping[str, ToGrade]) -> dict[str, GradedRun | Skipped]:
        """Waits for a free worker. If that one dies, this raises, and the next call starts another."""
        pipe, usable = self._idle.get(), None
        try:
            pipe = pipe or self._start()
            pipe.send((rows, wanted))
            results: dict[str, GradedRun | Skipped] | None = pipe.recv()
            usable = pipe
        finally:
            self._idle.put(usable)
        return grade_rows(rows, wanted, self._config) if results is None else results

    def close(self) -> None:
        for _ in range(self.count):
            if pipe := self._idle.get():
                pipe.close()
        for _ in range(self.count):
            self._idle.put(None)

    def _start(self) -> Connection:
        spawning = multiprocessing.get_context("spawn")
        ours, theirs = spawning.Pipe()
        with theirs:
            spawning.Process(target=_work, args=(theirs, self._config), daemon=True).start()
        return ours


def _work(pipe: Connection, config: Config) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the collector's to handle
    collect_garbage_less_often()
    with suppress(EOFError, OSError):
        while True:
            rows, wanted = pipe.recv()
            try:
                pipe.send(grade_rows(rows, wanted, config))
            except RecursionError:  # nested too deeply to be sent, so the caller grades these itself
                pipe.send(None)

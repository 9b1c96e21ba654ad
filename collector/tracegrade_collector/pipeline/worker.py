"""The scoring process. Reading and grading hold the GIL for long stretches, which must not delay a reply to a sender.

Only one process can open the embedded engine, so this one asks its parent to run each statement. See `supervisor`.
"""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from tracegrade_collector.common.redaction import Redactor
from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.common.thread_switching import switch_threads_sooner
from tracegrade_collector.pipeline.extensions import Extensions, Job
from tracegrade_collector.pipeline.loop import ScoringLoop
from tracegrade_collector.pipeline.wiring import extensions
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import Database, StoreError
from tracegrade_collector.store.spans.external_table import Backfill
from tracegrade_scorers.gc_tuning import collect_garbage_less_often

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
_RETRY_SECONDS = 2


class Parent(Database):
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._lock = threading.Lock()

    def execute(self, sql: str) -> bytes:
        return bytes(self.call("execute", sql))

    def insert(self, table: str, data: bytes, fmt: str, settings: Mapping[str, str] | None = None) -> None:
        self.call("insert", table, data, fmt, settings)

    def call(self, method: str, *arguments: object) -> Any:
        request = pickle.dumps((method, arguments))
        with self._lock:
            try:
                self._requests.write(request)
                self._requests.flush()
                failure, value = pickle.load(self._replies)
            except (OSError, EOFError, pickle.UnpicklingError):
                os._exit(0)  # the collector is gone
        if failure:
            raise StoreError(*failure)
        return value


def keep_running(name: str, progress: Progress, step: Callable[[], float]) -> None:
    """Call `step` forever, pausing as long as it says. A run of failures is logged once."""
    failing = False
    while True:
        try:
            pause, failing = step(), False
        except Exception as error:
            progress.errors[name] += 1
            if not failing:
                known = isinstance(error, StoreError)
                logger.error("%s failed and will be tried again: %s", name, str(error)[:300], exc_info=not known)
            pause, failing = _RETRY_SECONDS, True
        time.sleep(pause)


def jobs_of(context: Context, added: Extensions, progress: Progress) -> list[Job]:
    """The first shard runs them all, so that an alert fires once."""
    if context.settings.shard.number:
        return []
    backfill = Backfill(context.database, context.clock)

    def feed_history() -> None:
        if progress.cursor >= backfill.stamp and progress.lag_seconds < 5:  # live traces must not queue behind it
            backfill.step()

    return [*added.jobs, Job("backfill", 2, feed_history)] if context.settings.clickhouse else added.jobs


def _start(job: Job, progress: Progress) -> None:
    def step() -> float:
        job.run()
        return job.every_seconds

    threading.Thread(target=keep_running, args=(job.name, progress, step), name=job.name, daemon=True).start()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parent = Parent(os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb"))
    os.dup2(2, 1)  # a scorer's print() must not reach the pipe
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path[:] = parent.call("import_path")
    context = Context(parent, *parent.call("setup"))
    Redactor(context.settings).install()
    added = extensions(context)
    loop = ScoringLoop(context, added)
    for job in jobs_of(context, added, loop.progress):
        _start(job, loop.progress)
    collect_garbage_less_often()
    switch_threads_sooner()

    def step() -> float:
        return 0 if loop.step(parent.call("report", loop.progress)) else _IDLE_SECONDS

    keep_running("loop", loop.progress, step)


if __name__ == "__main__":
    main()

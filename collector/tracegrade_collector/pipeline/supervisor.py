"""Keeps the scoring process running, and answers its calls."""

import logging
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.ingest.stamps import Stamps
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import StoreError

logger = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, context: Context, stamps: Stamps, metrics: Metrics) -> None:
        def report(progress: Progress) -> int:
            metrics.progress = progress
            return stamps.horizon()

        self._metrics = metrics
        self._calls: dict[str, Callable[..., Any]] = {
            "import_path": lambda: sys.path,
            "setup": lambda: (context.settings, context.config),
            "execute": context.database.execute,
            "insert": context.database.insert,
            "report": report,
        }
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run, name="tracegrade-supervisor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Scoring can be stopped at any point: the next start repeats the unfinished batch."""
        with self._starting:
            self._stopping.set()
            if self._process:
                self._process.kill()
        self._thread.join(30)

    def _run(self) -> None:
        command = [sys.executable, "-P", "-m", "tracegrade_collector.pipeline.worker"]
        while True:
            with self._starting:
                if self._stopping.is_set():
                    return
                process = self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            with suppress(OSError, EOFError, pickle.UnpicklingError), process:
                assert process.stdin and process.stdout
                self._answer(process.stdout, process.stdin)
            if not self._stopping.wait(1):
                self._metrics.scorer_restarts.inc()
                logger.error("the scoring process ended with status %s, and is started again", process.wait())

    def _answer(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        while True:
            method, arguments = pickle.load(requests)
            reply: tuple[object, object]
            try:
                reply = None, self._calls[method](*arguments)
            except Exception as error:
                reply = (str(error), error.code if isinstance(error, StoreError) else None), None
            pickle.dump(reply, replies)
            replies.flush()

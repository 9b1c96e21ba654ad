"""A bounded queue and the thread that exports it.

The SDK's batch processor is not used: its flush ignores the timeout and reports success after a failure, it bounds
the number of spans and not their size, and with no collector it holds up the exit and logs every attempt.
"""

import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from opentelemetry.context import attach

from tracegrade._export.destination import EXPORTER_LOGGERS, Destination
from tracegrade._shared.interception import ENVIRONMENT_SWITCH
from tracegrade._shared.model_requests import is_own_traffic
from tracegrade._shared.otel_internals import untraced_context
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors, warn_once

_MAX_QUEUED_BYTES = 64 * 2**20
_MAX_BATCH_BYTES = 2 * 2**20

_exporting = threading.local()


def _keep_quiet(record: logging.LogRecord) -> bool:
    """Hold back what the stock exporter logs on our thread, and keep it as the cause for our one warning."""
    sender = getattr(_exporting, "sender", None)
    if sender and record.levelno >= logging.WARNING:
        sender.cause = sender.cause or record.getMessage()
    return sender is None


for _name in EXPORTER_LOGGERS:
    logging.getLogger(_name).addFilter(_keep_quiet)


class Sender:
    def __init__(self, destination: Destination, prepare: Callable[[Any], Any], tick: Callable[[], None]) -> None:
        """On the sending thread, `prepare` is applied to each item, and `tick` is called before each round."""
        self.destination = destination
        self.cause = ""
        self._prepare = prepare
        self._tick = tick
        # A replay waits for each run's spans before it can grade the run.
        self._delay = _number("OTEL_BSP_SCHEDULE_DELAY", 50 if os.environ.get(ENVIRONMENT_SWITCH) else 1000) / 1000
        self._max_items = _number("OTEL_BSP_MAX_QUEUE_SIZE", 16_384)
        self._batch_items = min(_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512), self._max_items)
        self.reset()
        self._start()

    def reset(self) -> None:
        """After a fork: the parent sends what it had queued, and keeps its connection."""
        self._queue: deque[tuple[Any, int]] = deque()
        # Reentrant, because a signal handler or the garbage collector can end a span at any point.
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._wake = threading.Event()
        self._bytes = self._accepted = self._settled = self._lost = self._lost_reported = 0
        self._exporter: Any = None
        self._started = self._stopped = False

    def put(self, item: object, size: int) -> None:
        with self._lock:
            full = len(self._queue) >= self._max_items or self._bytes > _MAX_QUEUED_BYTES
            if full:
                self._lost += 1
            else:
                self._queue.append((item, size))
                self._bytes += size
                self._accepted += 1
            if not self._started:
                self._start()
            if len(self._queue) == self._batch_items or self._bytes - size < _MAX_BATCH_BYTES <= self._bytes:
                self._wake.set()
        if full:
            self.warn("the queue is full")

    def flush(self, timeout: float) -> bool:
        """True if the collector has acknowledged everything that was put since the last flush."""
        with self._lock:
            target = self._accepted
            self._wake.set()
            done = self._progress.wait_for(lambda: self._settled >= target, max(timeout, 0))
            lost, self._lost_reported = self._lost - self._lost_reported, self._lost
        return done and not lost

    def stop(self) -> None:
        """Send what is queued, and let the thread end."""
        self._stopped = True
        self._wake.set()

    def warn(self, fallback: str) -> None:
        cause = policy.text(_briefly(self.cause) or fallback)[:300]
        message = f"spans are not reaching {self.destination.shown} ({cause}). Run 'tracegrade doctor'"
        warn_once("export", f"{message}. The agent is not affected, and this is not said again")

    def _start(self) -> None:
        self._started = True
        with suppress_internal_errors:
            self._exporter = self.destination.exporter()
        threading.Thread(target=self._work, name="tracegrade-sender", daemon=True).start()

    def _work(self) -> None:
        _exporting.sender = self
        attach(untraced_context())
        is_own_traffic.set(True)
        while self._queue or not self._stopped:
            self._wake.wait(self._delay)
            self._wake.clear()
            with suppress_internal_errors:
                self._tick()
            while batch := self._take():
                delivered = self._export(batch)
                if not delivered:
                    self.warn("the export failed")
                with self._lock:
                    self._settled += len(batch)
                    self._lost += 0 if delivered else len(batch)
                    self._progress.notify_all()

    def _take(self) -> list[Any]:
        batch: list[Any] = []
        size = 0
        with self._lock:
            while self._queue and len(batch) < self._batch_items and size < _MAX_BATCH_BYTES:
                item, item_size = self._queue.popleft()
                batch.append(item)
                size += item_size
            self._bytes -= size
        return batch

    def _export(self, batch: list[Any]) -> bool:
        self.cause = ""
        prepared = []
        for item in batch:
            with suppress_internal_errors:
                prepared.append(self._prepare(item))
        try:
            return bool(self._exporter.export(prepared).name == "SUCCESS") and len(prepared) == len(batch)
        except Exception as error:
            self.cause = self.cause or type(error).__name__
            return False


def _briefly(complaint: str) -> str:
    """The stock exporters wrap the system's own reason in several layers of theirs."""
    reason = re.search(r"\[(?:Errno|WinError) -?\d+\] ([^\"')]+)", complaint)
    return reason[1] if reason else complaint.partition(" encountered while exporting")[0]


def remaining(deadline: float) -> float:
    return deadline - time.monotonic()


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() and int(text) > 0 else default

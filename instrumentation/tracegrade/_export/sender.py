"""A bounded queue, and the thread that sends it and keeps what the collector has not taken yet.

The SDK's batch processor is not used: it drops a batch that fails, its flush ignores the timeout and reports success
after a failure, it bounds the number of spans and not their size, and with no collector it holds up the exit.
"""

import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opentelemetry.context import attach

from tracegrade._export.backlog import Backlog, Batch, MemoryBacklog, Spool
from tracegrade._export.destination import Destination
from tracegrade._export.transport import ExportResult, Transport, open_transport
from tracegrade._shared.collector_address import DROPPED_HEADER
from tracegrade._shared.interception import ENVIRONMENT_SWITCH
from tracegrade._shared.model_requests import is_own_traffic
from tracegrade._shared.otel_internals import untraced_context
from tracegrade._shared.terminal import one_line
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import note_fault, suppress_internal_errors, warn_once

_MAX_QUEUED_BYTES = 64 * 2**20
_MAX_BATCH_BYTES = 2 * 2**20
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS, _MAX_RETRY_AFTER_SECONDS = 0.25, 5.0, 60.0
_QUIET_OUTAGE_SECONDS = 10
_EXIT_SECONDS = 1.5
_PAUSE_AT_EXIT_SECONDS = 30

Encode = Callable[[list[Any]], Batch]


class Sender:
    def __init__(
        self, destination: Destination, spool: Path | None, encode: Encode, tick: Callable[[], None] = lambda: None
    ) -> None:
        """`encode` and `tick` are called on the sending thread, `tick` before each round."""
        self.destination, self.spool = destination, spool
        self._encode, self._tick = encode, tick
        self._items = "spans" if destination.signal == "traces" else "scores"
        # A replay waits for each run's spans before it can grade the run.
        self._delay = _number("OTEL_BSP_SCHEDULE_DELAY", 50 if os.environ.get(ENVIRONMENT_SWITCH) else 1000) / 1000
        self._max_items = _number("OTEL_BSP_MAX_QUEUE_SIZE", 16_384)
        self._batch_items = min(_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512), self._max_items)
        self.reset()
        self._start()

    def reset(self) -> None:
        """After a fork: the parent sends what it had queued, and keeps its connection."""
        self._queue: deque[tuple[Any, int]] = deque()
        self._in_hand: list[Any] = []  # taken from the queue, and neither sent nor in the backlog yet
        self._backlog: Backlog = MemoryBacklog() if self.spool is None else Spool(self.spool, self.destination.signal)
        # Reentrant, because a signal handler or the garbage collector can end a span at any point.
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        # Held while the backlog changes, so that the process does not end halfway. `put` never waits for it.
        self._backlog_lock = threading.RLock()
        self._paused_until = 0.0
        self._wake = threading.Event()
        self._bytes = self._accepted = self._settled = 0
        self._dropped = self._dropped_at_flush = self._dropped_and_reported = 0
        self._has_backlog = self.spool is not None  # until the thread has looked
        self._cause = ""
        self._failing_since: float | None = None
        self._retry_at = self._told_to_wait_until = self._answered_at = self._answer_seconds = 0.0
        self._transport: Transport | None = None
        self._started = self._stopped = False

    def put(self, item: object, size: int) -> None:
        with self._lock:
            full = len(self._queue) >= self._max_items or self._bytes > _MAX_QUEUED_BYTES
            if not full:
                self._queue.append((item, size))
                self._bytes += size
                self._accepted += 1
            if not self._started:
                self._start()
            if len(self._queue) == self._batch_items or self._bytes - size < _MAX_BATCH_BYTES <= self._bytes:
                self._wake.set()
        if full:
            self._drop(1, "the queue is full")

    def flush(self, timeout: float) -> bool:
        """True if the collector has acknowledged everything that was put since the last flush."""
        deadline = time.monotonic() + timeout
        done = self._wait(lambda: deadline)
        with self._lock:
            dropped, self._dropped_at_flush = self._dropped - self._dropped_at_flush, self._dropped
        return done and not dropped

    def finish(self, began: float, latest: float) -> bool:
        """At exit: wait while the collector keeps answering, and then spool or count the rest. True if none is left."""

        def deadline() -> float:
            patience = max(_EXIT_SECONDS, 3 * self._answer_seconds)
            return min(max(began, self._answered_at) + patience, latest)

        done = self._wait(deadline)
        if not done and self.spool:
            self._spool_the_rest()
        left = 0 if done else len(self._queue) + len(self._in_hand) + len(self._backlog)
        kept, dropped = (left, self._dropped) if self.spool else (0, self._dropped + left)
        if dropped or kept:
            counts = [f"{dropped:,} dropped"] * bool(dropped) + [f"{kept:,} kept in {self.spool}"] * bool(kept)
            warn_once(f"{self._items} at exit", f"{self._complaint('did not reach')}. At exit: {', '.join(counts)}")
        return done

    def stop(self) -> None:
        """Try once more to send what is waiting, and let the thread end."""
        self._stopped, self._retry_at = True, 0.0
        self._wake.set()

    def _wait(self, deadline: Callable[[], float]) -> bool:
        with self._lock:
            target = self._accepted
            if not self._started:
                return True
            self._retry_at = self._told_to_wait_until
            self._wake.set()
            while self._settled < target or self._has_backlog:
                if remaining(deadline()) <= 0:
                    return False
                self._progress.wait(remaining(deadline()))
        return True

    def _start(self) -> None:
        self._started = True
        try:
            self._transport = open_transport(self.destination)
        except Exception as error:
            self._cause = str(error)
        threading.Thread(target=self._work, name="tracegrade-sender", daemon=True).start()

    def _work(self) -> None:
        attach(untraced_context())
        is_own_traffic.set(True)
        while True:
            until_retry = max(self._seconds_until_retry(), 0.01)
            self._wake.wait(min(self._delay, until_retry) if self._has_backlog else self._delay)
            self._wake.clear()
            is_last = self._stopped
            with suppress_internal_errors:
                self._tick()
            with suppress_internal_errors:
                while self._send_oldest() | self._send_queued():
                    pass
            if is_last:
                self._drop(0 if self.spool else len(self._backlog), self._cause)
                return

    def _seconds_until_retry(self) -> float:
        return remaining(max(self._retry_at, self._paused_until))

    def _send_queued(self) -> bool:
        """False if nothing is queued. Behind a backlog, a batch waits its turn."""
        with self._lock:
            items = self._in_hand = self._take()
        if not items:
            return False
        batch = self._encoded(items)
        is_over = not batch.count or (not self._has_backlog and self._send(batch))
        with self._backlog_lock:
            is_ours, self._in_hand = self._in_hand is items, []
            if is_ours and not is_over:
                self._keep(batch)
        with self._lock:
            self._settled += len(items)
            self._progress.notify_all()
        return True

    def _send_oldest(self) -> bool:
        """True if the backlog has become shorter."""
        with self._backlog_lock:
            batch = self._backlog.oldest() if self._seconds_until_retry() <= 0 else None
        is_over = batch is not None and self._send(batch)
        (self._backlog.remove_oldest if is_over else self._backlog.release)()
        has_backlog = len(self._backlog) > 0
        with self._lock:
            self._has_backlog = has_backlog
            self._progress.notify_all()
        return is_over

    def _take(self) -> list[Any]:
        items: list[Any] = []
        size = 0
        with self._lock:
            while self._queue and len(items) < self._batch_items and size < _MAX_BATCH_BYTES:
                item, item_size = self._queue.popleft()
                items.append(item)
                size += item_size
            self._bytes -= size
        return items

    def _encoded(self, items: list[Any]) -> Batch:
        """An item that cannot be encoded does not take the others with it."""
        try:
            return self._encode(items)
        except Exception as fault:
            note_fault(fault)
            if len(items) == 1:
                self._drop(1, f"one could not be encoded: {type(fault).__name__}")
                return Batch(b"", 0)
        parts = [self._encoded([item]) for item in items]
        return Batch(b"".join(part.body for part in parts), sum(part.count for part in parts))

    def _send(self, batch: Batch) -> bool:
        """False if it should be sent again later."""
        began, dropped = time.monotonic(), self._dropped
        reply = self._attempt(batch, dropped - self._dropped_and_reported)
        now = time.monotonic()
        if reply.status == "try_again":
            self._cause, self._failing_since = reply.cause, self._failing_since or began
            outage = now - self._failing_since
            backoff = min(_FIRST_RETRY_SECONDS + outage / 2, _MAX_RETRY_SECONDS) * random.uniform(0.8, 1.2)
            self._told_to_wait_until = now + min(reply.retry_after, _MAX_RETRY_AFTER_SECONDS)
            self._retry_at = max(now + backoff, self._told_to_wait_until)
            if outage > _QUIET_OUTAGE_SECONDS:
                self._warn()
            return False
        self._failing_since, self._answered_at, self._answer_seconds = None, now, now - began
        if reply.status == "accepted":
            self._dropped_and_reported = dropped + reply.rejected  # the collector counts those that it rejects
            self._cause = self._cause if dropped else ""
        self._drop(batch.count if reply.status == "refused" else reply.rejected, reply.cause)
        return True

    def _attempt(self, batch: Batch, dropped: int) -> ExportResult:
        if not batch.body:
            return ExportResult("refused", "a file in the spool was damaged")
        if self._transport is None:
            return ExportResult("try_again", self._cause)
        try:
            return self._transport.send(batch.body, {DROPPED_HEADER: str(dropped)} if dropped > 0 else {})
        except Exception as error:
            return ExportResult("refused", type(error).__name__)

    def _keep(self, batch: Batch) -> None:
        try:
            if self._backlog.add(batch):
                self._has_backlog = True
            else:
                self._drop(batch.count, f"{self._cause}, and there is no room to keep more")
        except OSError as error:
            warn_once("spool", f"cannot write in {self.spool} ({error.strerror}), so spans wait in memory only")
            self.spool, self._backlog = None, MemoryBacklog()
            self._keep(batch)

    def _spool_the_rest(self) -> None:
        """On the exiting thread, since the sending one may be stuck in a request."""
        with self._backlog_lock:
            # A file that is claimed as the process ends would be closed to others until the claim expires.
            self._paused_until = time.monotonic() + _PAUSE_AT_EXIT_SECONDS
            self._backlog.release()
            with self._lock:
                in_hand, self._in_hand = self._in_hand, []
                queued = list(iter(self._take, []))
                self._settled += sum(map(len, queued))
            for items in filter(None, (in_hand, *queued)):
                self._keep(self._encoded(items))

    def _drop(self, count: int, cause: str) -> None:
        if count:
            with self._lock:
                self._dropped += count
            self._cause = cause
            self._warn()

    def _warn(self) -> None:
        warn_once("export", f"{self._complaint('are not reaching')}. The agent is not affected")

    def _complaint(self, verb: str) -> str:
        cause = policy.text(self._cause or "no answer before the program ended")
        return f"{self._items} {verb} {self.destination.shown} ({one_line(cause, 300)}). Run 'tracegrade doctor'"


def remaining(deadline: float) -> float:
    return deadline - time.monotonic()


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() and int(text) > 0 else default

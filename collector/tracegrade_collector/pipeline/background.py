"""Runs the user's scorers and the judges beside the scoring loop, each in a lane of its own."""

import logging
import os
import queue
import threading
import time
from dataclasses import replace
from typing import NamedTuple

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.results.pending import LateScore, settle_scores
from tracegrade_collector.store.results.rows import score_row
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score, error_score

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 1800
_MOST_WAITING_STEPS = 100_000  # in one lane; bounds its memory
_ROW_WAIT_SECONDS = 120
_WRITE_AT_ONCE = 500
_BEHIND = "skipped: the scorer cannot keep up. Lower its rate"


class _Waiting(NamedTuple):
    ticket: str
    graded: Graded
    since: float


class LateScoreWriter:
    """Gathers what the lanes find, and writes it from one thread, since two scores may share a row."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._arriving: queue.SimpleQueue[LateScore] = queue.SimpleQueue()
        self._unwritten: dict[str, tuple[LateScore, float]] = {}  # by ticket, with the time that it came
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="late-scores", daemon=True)
        self._thread.start()
        self.add = self._arriving.put

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _keep_writing(self) -> None:
        pause = 0.5
        while not self._closed.wait(pause):
            try:
                pause = 0.5 if self._write() else 2
            except Exception as error:
                logger.error("scores could not be stored, which will be tried again: %s", str(error)[:300])
                oldest, pause = time.monotonic() - LONGEST_WAIT_SECONDS, 15
                # Those that are given up stay pending in the store, and are scored again.
                self._unwritten = {ticket: entry for ticket, entry in self._unwritten.items() if entry[1] > oldest}

    def _write(self) -> bool:
        """False if only scores without a row are left."""
        now = time.monotonic()
        while not self._arriving.empty():
            score = self._arriving.get()
            self._unwritten[score.ticket] = score, now
        scores, before = [score for score, _ in self._unwritten.values()], len(self._unwritten)
        for start in range(0, len(scores), _WRITE_AT_ONCE):
            batch = scores[start : start + _WRITE_AT_ONCE]
            settled = settle_scores(self._database, batch)
            for score in batch:
                if score.ticket in settled or now - self._unwritten[score.ticket][1] > _ROW_WAIT_SECONDS:
                    del self._unwritten[score.ticket]
        return len(self._unwritten) < max(before, 1)


class Lane(Check):
    """Replaces a slow check in the loop: it queues the run and gives a pending score, which the real one replaces.

    So a scorer that is slow or hangs delays its own scores and nothing else.
    """

    def __init__(self, check: Check, writer: LateScoreWriter) -> None:
        super().__init__(check.name, check.version, check.level, Selection())
        self.selector = check.selector
        self._check, self._writer = check, writer
        self._waiting: dict[tuple[str | None, str], _Waiting] = {}  # a later scoring takes the place of an earlier
        self._steps = 0
        self._closed = False
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=self._work, name=check.name, daemon=True) for _ in range(check.background_threads)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def has_room(self) -> bool:
        """For work that can wait: it must not crowd out live runs."""
        return len(self._waiting) < 50

    def _score(self, graded: Graded) -> Score:
        key = graded.runs[0].service, graded.runs[0].trace_id
        with self._changed:
            if earlier := self._waiting.pop(key, None):
                self._steps -= len(earlier.graded.steps)
            if self._steps > _MOST_WAITING_STEPS:
                return Score(reason=_BEHIND)
            ticket = f"waiting for the scorer ({os.urandom(8).hex()})"
            self._waiting[key] = _Waiting(ticket, replace(graded, scores={}), time.monotonic())
            self._steps += len(graded.steps)
            self._changed.notify()
        return Score(reason=ticket, status="pending")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                waiting = self._waiting.pop(next(iter(self._waiting)))
                self._steps -= len(waiting.graded.steps)
            first = waiting.graded.runs[0]
            session = (first.session_id or "") if self.level == "task" else ""
            row = score_row(self.name, self._real_score(waiting))
            self._writer.add(LateScore(waiting.ticket, first.trace_id, session, row))

    def _real_score(self, waiting: _Waiting) -> Score:
        if time.monotonic() - waiting.since > LONGEST_WAIT_SECONDS:
            return Score(reason=_BEHIND, version=self.version)
        try:
            return self._check.score(waiting.graded)
        except TracegradeError as error:  # a judge could not reach the store to reserve its budget
            return replace(error_score(error), version=self.version)

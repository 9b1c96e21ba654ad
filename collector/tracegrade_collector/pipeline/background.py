"""Runs the user's scorers and the judges beside the scoring loop, each in a lane of its own."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from tracegrade_collector.pipeline.extensions import LiveScore
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.results.pending import LateScore, settle_scores
from tracegrade_collector.store.results.rows import score_list
from tracegrade_scorers.checks.custom import is_broken
from tracegrade_scorers.checks.isolated import TIMED_OUT
from tracegrade_scorers.model.graded import Graded, Score

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 1800
_MOST_WAITING_STEPS = 100_000  # in one lane; bounds its memory
_ROW_WAIT_SECONDS = 120
_WRITE_AT_ONCE = 500
_BEHIND = "skipped: the scorer cannot keep up. Lower its rate"


class SlowScorer(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def level(self) -> str: ...
    @property
    def takes(self) -> Callable[[Graded], bool]: ...
    def score(self, graded: Graded) -> Score: ...
    def close(self) -> None: ...


class _Waiting(NamedTuple):
    ticket: str
    graded: Graded
    since: float


class Results:
    """Gathers what the lanes find, and writes it from one thread, since two scores may share a row."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._arriving: queue.SimpleQueue[LateScore] = queue.SimpleQueue()
        self._unwritten: dict[LateScore, float] = {}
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
                self._unwritten = {score: since for score, since in self._unwritten.items() if since > oldest}

    def _write(self) -> bool:
        """False if only scores without a row are left."""
        now = time.monotonic()
        while not self._arriving.empty():
            self._unwritten[self._arriving.get()] = now
        scores, before = list(self._unwritten), len(self._unwritten)
        for start in range(0, len(scores), _WRITE_AT_ONCE):
            batch = scores[start : start + _WRITE_AT_ONCE]
            settled = settle_scores(self._database, batch)
            for score in batch:
                if score.ticket in settled or now - self._unwritten[score] > _ROW_WAIT_SECONDS:
                    del self._unwritten[score]
        return len(self._unwritten) < max(before, 1)


class Lane:
    """`submit` only queues. A scorer that is slow or hangs delays its own scores and nothing else."""

    def __init__(self, scorer: SlowScorer, results: Results, threads: int = 1) -> None:
        self.scorer = scorer
        self._results = results
        self._waiting: dict[tuple[str | None, str], _Waiting] = {}  # a later scoring takes the place of an earlier
        self._steps = 0
        self._closed = False
        self._changed = threading.Condition()
        self._threads = [threading.Thread(target=self._work, name=scorer.name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    @property
    def has_room(self) -> bool:
        """For work that can wait: it must not crowd out live runs."""
        return len(self._waiting) < 50

    def submit(self, batch: Sequence[Graded]) -> None:
        scorer = self.scorer
        with self._changed:
            for graded in filter(scorer.takes, batch):
                key = graded.runs[0].service, graded.runs[0].trace_id
                if earlier := self._waiting.pop(key, None):
                    self._steps -= len(earlier.graded.steps)
                if self._steps > _MOST_WAITING_STEPS:
                    graded.scores[scorer.name] = LiveScore(None, None, _BEHIND, scorer.version, "unknown")
                    continue
                ticket = f"waiting for the scorer ({os.urandom(8).hex()})"
                self._waiting[key] = _Waiting(ticket, replace(graded, scores={}), time.monotonic())
                self._steps += len(graded.steps)
                graded.scores[scorer.name] = LiveScore(None, None, ticket, scorer.version, "pending")
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        self.scorer.close()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                waiting = self._waiting.pop(next(iter(self._waiting)))
                self._steps -= len(waiting.graded.steps)
            first = waiting.graded.runs[0]
            session = (first.session_id or "") if self.scorer.level == "task" else ""
            [fields] = score_list({self.scorer.name: self._score(waiting)})
            self._results.add(LateScore(waiting.ticket, first.trace_id, session, fields))

    def _score(self, waiting: _Waiting) -> LiveScore:
        try:
            expired = time.monotonic() - waiting.since > LONGEST_WAIT_SECONDS
            score = Score(reason=_BEHIND) if expired else self.scorer.score(waiting.graded)
        except Exception as error:
            score = Score(reason=f"error: {type(error).__name__}: {error}")
        live = live_score(score, self.scorer.version)
        if is_broken(score):
            live.status = "timeout" if (score.reason or "").startswith(TIMED_OUT) else "error"
        return live


def live_score(score: Score, version: str) -> LiveScore:
    unknown = score.value is None and score.passed is None
    return LiveScore(score.value, score.passed, score.reason, version, "unknown" if unknown else "ok")

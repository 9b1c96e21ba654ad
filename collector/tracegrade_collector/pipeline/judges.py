"""A judge on live runs, under a daily cap that is kept in the store."""

import hashlib
import os
import threading
from datetime import UTC, datetime

from tracegrade_collector.store.context import Context
from tracegrade_collector.store.state.ledger import spent_on
from tracegrade_collector.store.state.values import save_state
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.scoring import ScorerEntry
from tracegrade_scorers.model.graded import Graded, Score

THREADS = 4
_SLICES = 100


class CappedJudge:
    """Money is booked in the store before a call may spend it, a hundredth of the cap at a time.

    So a crash can lose a little of the day's budget, but never forget what was spent. Each process books under its own
    key, and the day's keys are summed.
    """

    def __init__(self, entry: ScorerEntry, context: Context) -> None:
        assert entry.name and entry.judge and entry.max_cost_per_day is not None
        self.name, self.level = entry.name, entry.level
        self.takes = Selector(entry.name, entry).takes
        self._criterion, self._cap, self._context = entry.judge, entry.max_cost_per_day, context
        self._judge = Judge(context.config, max_cost=0)
        self.version = hashlib.sha256(f"{self._judge.version}{entry.judge}".encode(errors="replace")).hexdigest()[:8]
        self._lock = threading.Lock()
        self._process = os.urandom(6).hex()
        self._day, self._booked, self._exhausted = "", 0.0, False

    def score(self, graded: Graded) -> Score:
        self._turn_the_day()
        while True:
            allowed = self._judge.client.max_cost
            score = self._judge.verdict(self._criterion, graded)
            if score.passed is not None:
                return score
            if not (score.reason or "").startswith("the judge's spending cap"):
                return Score(reason=f"error: {score.reason}")
            if not self._book_more(allowed):
                return Score(reason=f"the judge's cap of ${self._cap:g} a day is reached")

    def close(self) -> None:
        self._judge.client.close()

    def _turn_the_day(self) -> None:
        today = datetime.fromtimestamp(self._context.clock(), UTC).date().isoformat()
        with self._lock:
            if today != self._day:
                self._day, self._booked, self._exhausted = today, 0.0, False
                self._judge.client.max_cost = self._judge.client.spent or 0.0

    def _book_more(self, allowed: float | None) -> bool:
        client, database = self._judge.client, self._context.database
        with self._lock:
            if client.max_cost != allowed:
                return True  # another thread just did
            prefix = f"judge.spent/{self._day}/{self.name}/"
            more = 0.0 if self._exhausted else min(self._cap / _SLICES, self._cap - spent_on(database, prefix))
            if more <= self._cap * 1e-9:
                self._exhausted = True
                return False
            save_state(database, prefix + self._process, self._booked + more)
            self._booked += more
            client.max_cost = (allowed or 0.0) + more
            return True

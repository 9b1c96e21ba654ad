"""A judge on live runs, under a daily cap that is kept in the store."""

import os
import threading
from datetime import UTC, datetime

from tracegrade_collector.store.context import Context
from tracegrade_collector.store.state.ledger import spent_on
from tracegrade_collector.store.state.values import save_state
from tracegrade_scorers.checks.judge.check import JudgeCheck
from tracegrade_scorers.config.scoring import ScorerEntry
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score

_SLICES = 100


class DailyCappedJudge(JudgeCheck):
    """Money is booked in the store before a call may spend it, a hundredth of the cap at a time.

    So a crash can lose a little of the day's budget, but never forget what was spent. Each process books under its own
    key, and the day's keys are summed.
    """

    def __init__(self, entry: ScorerEntry, context: Context) -> None:
        super().__init__(entry, context.config)
        self._context = context
        self._client = self.connect().client
        self._client.max_cost = 0
        self._lock = threading.Lock()
        self._process = os.urandom(6).hex()
        self._day, self._booked, self._exhausted = "", 0.0, False

    def _score(self, graded: Graded) -> Score:
        self._turn_the_day()
        while True:
            allowed = self._client.max_cost
            score = super()._score(graded)
            if score.status != "unknown":  # which means that the booked money is spent
                return score
            if not self._book_more(allowed):
                return Score(reason=f"the judge's cap of ${self.cap:g} a day is reached")

    def _turn_the_day(self) -> None:
        today = datetime.fromtimestamp(self._context.clock(), UTC).date().isoformat()
        with self._lock:
            if today != self._day:
                self._day, self._booked, self._exhausted = today, 0.0, False
                self._client.max_cost = self._client.spent or 0.0

    def _book_more(self, allowed: float | None) -> bool:
        client, database = self._client, self._context.database
        with self._lock:
            if client.max_cost != allowed:
                return True  # another thread just did
            prefix = f"judge.spent/{self._day}/{self.name}/"
            more = 0.0 if self._exhausted else min(self.cap / _SLICES, self.cap - spent_on(database, prefix))
            if more <= self.cap * 1e-9:
                self._exhausted = True
                return False
            save_state(database, prefix + self._process, self._booked + more)
            self._booked += more
            client.max_cost = (allowed or 0.0) + more
            return True

"""A judge on live runs, under a daily cap that is kept in the store."""

import os
import threading
from contextlib import suppress
from datetime import UTC, datetime

from tracegrade._shared.formatting import money
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.state.ledger import JudgeBill, booked_on, hour_of, save_booked, save_paid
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
        self._hour = ""
        self._saved = self._before_the_hour = 0, 0.0  # the client's calls, and what they cost

    def _score(self, graded: Graded) -> Score:
        self._turn_the_day()
        self._save_paid()
        try:
            return self._within_the_cap(graded)
        finally:
            with suppress(StoreError):  # the verdict is paid for, and the next save catches up
                self._save_paid()

    def _save_paid(self) -> None:
        hour, client = hour_of(self._context.clock()), self._client
        with self._lock:
            so_far = client.calls, client.spent or 0.0
            if self._hour and so_far == self._saved:
                return
            if hour != self._hour:
                self._hour, self._before_the_hour = hour, self._saved
            calls, cost = so_far[0] - self._before_the_hour[0], so_far[1] - self._before_the_hour[1]
            bill = JudgeBill(self._day, self.name, client.settings.model, calls, cost)
            save_paid(self._context.database, hour, self._process, bill)
            self._saved = so_far

    def _within_the_cap(self, graded: Graded) -> Score:
        while True:
            allowed = self._client.max_cost
            score = super()._score(graded)
            if score.status != "unknown":  # which means that the booked money is spent
                return score
            if not self._book_more(allowed):
                return Score(reason=f"the judge's cap of {money(self.cap)} a day is reached")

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
            left = 0.0 if self._exhausted else self.cap - booked_on(database, self._day, self.name)
            more = min(self.cap / _SLICES, left)
            if more <= self.cap * 1e-9:
                self._exhausted = True
                return False
            save_booked(database, self._day, self.name, self._process, self._booked + more)
            self._booked += more
            client.max_cost = (allowed or 0.0) + more
            return True

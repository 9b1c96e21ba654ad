"""Repeats every task, some at a time, until the iterations are done, the verdict is clear or the money is spent."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tracegrade._shared.formatting import money
from tracegrade_scorers.gate.results import Attempt, CaseResults


@dataclass
class Scheduler:
    """Goes round by round, so that whenever it stops, every task has had about as many runs."""

    results: Sequence[CaseResults]
    play: Callable[[CaseResults, int], Attempt]
    iterations: int
    concurrency: int
    on_attempt: Callable[[Attempt], None] = lambda attempt: None
    choose: Callable[[], Sequence[CaseResults]] | None = None  # the tasks of the next round, once the last has finished
    budget: float | None = None
    spent_on_judge: Callable[[], float | None] = lambda: 0.0

    def __post_init__(self) -> None:
        self.partial: str | None = None
        self._changed = threading.Condition()
        self._waiting: deque[tuple[CaseResults, int]] = deque()
        self._started = dict.fromkeys((result.id for result in self.results), 0)
        self._running = self._finished = 0
        self._spent = self._highest_cost = 0.0
        self._over = threading.Event()
        self._error: BaseException | None = None

    def run(self) -> None:
        """Afterwards `partial` says why it stopped early, if it did."""
        try:
            for _ in range(min(self.concurrency, len(self.results) * self.iterations)):
                threading.Thread(target=self._work, name="tracegrade-replay", daemon=True).start()
            while not self._over.wait(0.2):  # in short waits, so that Ctrl-C is seen on Windows too
                pass
        except KeyboardInterrupt:
            self.partial = "it was interrupted"
        with self._changed:
            self._end()
        if self._error:
            raise self._error

    def _work(self) -> None:
        try:
            while job := self._take():
                self._record(job[0], self.play(*job))
        except BaseException as error:
            with self._changed:
                if not self._over.is_set():
                    self._error = error
                self._end()

    def _take(self) -> tuple[CaseResults, int] | None:
        with self._changed:
            while not self._over.is_set():
                if not self._waiting and not (self.choose and self._running):
                    self._plan_round()
                if self._waiting and self._affordable():
                    self._running += 1
                    return self._waiting.popleft()
                if self._running:
                    self._changed.wait()
                else:
                    if self._waiting:
                        self.partial = self.partial or f"the budget of {money(self.budget)} was reached"
                    self._end()
            return None

    def _plan_round(self) -> None:
        for result in self.choose() if self.choose else self.results:
            if self._started[result.id] < self.iterations:
                self._waiting.append((result, self._started[result.id]))
                self._started[result.id] += 1

    def _affordable(self) -> bool:
        """Each active run is assumed to cost as much as the most expensive so far. The first runs start one by one."""
        if self.budget is None:
            return True
        judged = self.spent_on_judge() or 0.0
        each = self._highest_cost + judged / max(self._finished, 1)
        fits = self._spent + judged + (self._running + 1) * each <= self.budget + 1e-12
        return fits and self.partial is None and self._running <= self._finished

    def _record(self, result: CaseResults, attempt: Attempt) -> None:
        with self._changed:
            if self._over.is_set():
                return
            result.attempts.append(attempt)
            self._running -= 1
            self._finished += 1
            if self.budget is not None:
                self._charge(attempt)
            if attempt.undecided == "budget":
                self.partial = self.partial or f"the budget of {money(self.budget)} was reached"
            self.on_attempt(attempt)
            self._changed.notify_all()

    def _charge(self, attempt: Attempt) -> None:
        paid = attempt.paid or attempt.cost
        cost = paid.estimate if paid.total is None else paid.total
        if cost is None or self.spent_on_judge() is None:
            cause = paid.unknown_reason or "the judge has no price"
            self.partial = f"the budget cannot be kept while a cost is unknown ({cause})"
        self._spent += cost or 0.0
        self._highest_cost = max(self._highest_cost, cost or 0.0)

    def _end(self) -> None:
        self._over.set()
        self._changed.notify_all()

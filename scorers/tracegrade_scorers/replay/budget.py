"""Holds a replay to its budget call by call, so that one runaway run cannot overspend it."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from tracegrade._shared.attribute_names import RECORDED_MS
from tracegrade._shared.errors import LimitExceeded
from tracegrade._shared.formatting import money
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.single_call import cost_of_call


class Budget:
    """A run's next model call is expected to cost as much as its last one did."""

    def __init__(self, usd: float, config: Config, spent_on_judges: Callable[[], float | None]) -> None:
        self.usd = usd
        self.exhausted: str | None = None
        self._config = config
        self._spent_on_judges = spent_on_judges
        self._spent = 0.0
        self._last_cost: dict[object, float | str] = {}
        self._under_way: dict[object, float] = {}
        self._lock = threading.RLock()

    def allow_call(self, run: object) -> None:
        with self._lock:
            expected = self._last_cost.get(run, 0.0)
            if isinstance(expected, str):
                self.exhausted = f"the budget cannot be kept while a cost is unknown ({expected})"
                raise LimitExceeded(self.exhausted)
            self._under_way.pop(run, None)
            left = self.usd - self._spent - (self._spent_on_judges() or 0.0) - sum(self._under_way.values())
            if left <= 1e-12 or expected > left + 1e-12:
                self.exhausted = self.exhausted or f"the budget of {money(self.usd)} was reached"
                raise LimitExceeded(self.exhausted)
            self._under_way[run] = expected

    def charge(self, run: object, model_call: Mapping[str, Any]) -> None:
        cost = 0.0 if RECORDED_MS in model_call else cost_of_call(model_call, self._config)
        with self._lock:
            self._under_way.pop(run, None)
            self._last_cost[run] = cost
            self._spent += 0.0 if isinstance(cost, str) else cost

    def forget(self, run: object) -> None:
        with self._lock:
            self._under_way.pop(run, None)
            self._last_cost.pop(run, None)

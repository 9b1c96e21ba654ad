"""`[alerts]`: when the collector speaks up, and to whom."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from tracegrade_scorers.config.scoring import Amount, Count, Name, Scope, keyword, listed

Metric = Literal[
    "failure_rate",
    "tool_failure_rate",
    "loop_rate",
    "retries_per_task",
    "interventions_per_task",
    "cost_per_task",
    "cost_ratio",
    "p95_duration_ms",
]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _seconds(value: object) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", str(value).strip().lower())
    if not found or not 0 < (seconds := float(found[1]) * _SECONDS[found[2]]) <= 90 * 86400:
        raise ValueError('should be a length of time such as "30s", "15m", "1h" or "7d", up to 90 days')
    return seconds


Seconds = Annotated[float, BeforeValidator(_seconds)]


class Threshold(Scope):
    """A metric that must not pass `max`, or a score whose pass rate (or mean) must stay within `min` and `max`."""

    metric: Annotated[Metric, BeforeValidator(keyword)] | None = None
    score: Name | None = None
    min: float | None = None
    max: float | None = None
    window: Seconds | None = None

    @model_validator(mode="after")
    def _can_be_breached(self) -> Self:
        if (self.metric is None) == (self.score is None):
            raise ValueError("give either a metric or the name of a score")
        if self.min is None and self.max is None:
            raise ValueError("give a max or a min")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if (self.metric or "").endswith("_rate") and not 0 <= (self.max or self.min or 0) < 1:
            raise ValueError("a rate is a share below 1: write 5% as 0.05")
        return self


class Alerts(Scope):
    """The scope is that of drift, and its `service` that of silence too."""

    webhook_url: SecretStr | None = None
    webhook_env: Name | None = None
    every: Seconds = 30
    window: Seconds = 3600
    min_sample: Annotated[Count, Field(ge=1)] = 30
    drift: bool = True
    baseline: Seconds = 86400
    tolerance: Amount = 0.1
    silence: Seconds | None = None
    thresholds: Annotated[tuple[Threshold, ...], BeforeValidator(listed)] = ()

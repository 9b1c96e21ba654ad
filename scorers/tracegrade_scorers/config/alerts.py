"""`[alerts]`: when the collector raises alerts, and where it sends them."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from tracegrade_scorers.config.fields import Amount, Count, Keyword, listed
from tracegrade_scorers.config.scoring import Name, Scope
from tracegrade_scorers.metrics import METRICS, RELEASED_NAMES, metric_named

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*(name for name, metric in METRICS.items() if metric.measure), *RELEASED_NAMES]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _seconds(value: object) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", str(value).strip().lower())
    if not found or not 0 < (seconds := float(found[1]) * _SECONDS[found[2]]) <= 90 * 86400:
        raise ValueError('should be a length of time such as "30s", "15m", "1h" or "7d", up to 90 days')
    return seconds


Seconds = Annotated[float, BeforeValidator(_seconds)]


class Threshold(Scope):
    metric: Annotated[MetricName, Keyword()] | None = None
    """The metric to watch."""
    score: Name | None = None
    """The name of a score to watch. The bounds apply to its pass rate, or to its mean if it gives no verdicts."""
    min: float | None = None
    """Raise an alert below this value."""
    max: float | None = None
    """Raise an alert above this value. Write a rate as a share, such as 0.05 for 5%."""
    window: Seconds | None = None
    """How far back this threshold looks, in place of the `window` of `[alerts]`."""

    @model_validator(mode="after")
    def _can_be_breached(self) -> Self:
        if (self.metric is None) == (self.score is None):
            raise ValueError("give either a metric or the name of a score")
        if self.min is None and self.max is None:
            raise ValueError("give a max or a min")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if self.metric and metric_named(self.metric).unit == "share" and not 0 <= (self.max or self.min or 0) < 1:
            raise ValueError("a rate is a share below 1: write 5% as 0.05")
        return self


class Alerts(Scope):
    webhook_url: SecretStr | None = None
    """The webhook's address. It is usually a secret, so prefer the environment variable, which takes precedence."""
    webhook_env: Name | None = None
    """The environment variable that holds the webhook's address, in place of `TRACEGRADE_WEBHOOK_URL`."""
    every: Seconds = 30
    """How often alerts are checked."""
    window: Seconds = 3600
    """How far back each check looks."""
    min_sample: Annotated[Count, Field(ge=1)] = 30
    """With fewer scored tasks than this in the window, a threshold or drift alert neither starts nor ends."""
    drift: bool = True
    """Whether to raise an alert when a service's figures or behaviour change significantly."""
    baseline: Seconds = 86400
    """How much of the past drift is measured against. A change that lasts longer becomes the new normal."""
    tolerance: Amount = 0.1
    """How much worse a metric may get without counting as drift, as a share of its old value."""
    silence: Seconds | None = None
    """Raise an alert when a service has sent nothing for this long."""
    thresholds: Annotated[tuple[Threshold, ...], BeforeValidator(listed)] = ()
    """Bounds on metrics and scores. Each has either `metric` or `score`, and `min`, `max` or both."""

"""Limits on what a block of code, or each run, may spend on model calls."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from opentelemetry.context import Context, create_key, get_value
from opentelemetry.trace import Span

from tracegrade._shared.errors import LimitExceeded, TracegradeError
from tracegrade._shared.formatting import money

LIMITS_KEY = create_key("tracegrade.limits")
ENVIRONMENT_LIMIT = "TRACEGRADE_LIMIT_USD"
_MAX_REMEMBERED_RUNS = 10_000

# What a model call cost in USD, from its span's attributes; or why that is unknown.
Pricing = Callable[[Mapping[str, Any]], float | str]

_lock = threading.RLock()  # reentrant, because the garbage collector can end a dropped stream at any point


class Limit:
    def __init__(self, usd: float | None, model_calls: int | None) -> None:
        self.usd = usd
        self._most_calls = model_calls
        self._calls = 0
        self._spent = 0.0
        self._unknown: str | None = None

    def check(self, counts: bool) -> None:
        if counts and self._most_calls is not None and self._calls >= self._most_calls:
            raise LimitExceeded(f"the limit of {self._most_calls} model calls was reached")
        if self.usd is not None and self._spent >= self.usd - 1e-12:
            raise LimitExceeded(f"the limit of {money(self.usd)} was reached: {money(self._spent)} has been spent")
        if self.usd is not None and self._unknown:
            raise LimitExceeded(f"the limit of {money(self.usd)} cannot be kept, because {self._unknown}")

    def count_call(self) -> None:
        self._calls += 1

    def charge(self, cost: float | str) -> None:
        if isinstance(cost, str):
            self._unknown = cost
        else:
            self._spent += cost


_run_limits: OrderedDict[int, Limit] = OrderedDict()


def allow_model_call(run_span: Span, counts: bool) -> None:
    """Raises `LimitExceeded`, or counts the call against every limit that is in force."""
    if limits := _in_force(run_span, None):
        with _lock:
            for limit in limits:
                limit.check(counts)
            for limit in limits if counts else ():
                limit.count_call()


def watches_cost(span: Span, context: Context) -> bool:
    return any(limit.usd is not None for limit in _in_force(span, context))


def charge(span: Span, context: Context, model_call: Mapping[str, Any]) -> None:
    try:
        cost = pricing()(model_call)
    except Exception as error:  # a cost that cannot be worked out must not count as nothing
        cost = f"a model call could not be priced ({error})"
    with _lock:
        for limit in _in_force(span, context):
            limit.charge(cost)


@cache
def pricing() -> Pricing:
    """The scorers own the prices. They are found as the commands are, so that imports still go one way."""
    from importlib.metadata import entry_points

    load: Callable[[], Pricing] = entry_points(group="tracegrade.pricing")["model_call"].load()
    return load()


@cache
def usd_for_each_run() -> float | None:
    text = os.environ.get(ENVIRONMENT_LIMIT, "").strip()
    try:
        return checked_usd(float(text.removeprefix("$"))) if text else None
    except (ValueError, TracegradeError):
        raise TracegradeError(f"{ENVIRONMENT_LIMIT} must be an amount such as 0.05, not {text!r}") from None


def checked_usd(usd: float) -> float:
    if isinstance(usd, bool) or not (math.isfinite(usd) and usd >= 0):
        raise TracegradeError(f"limit: usd must be an amount of 0 or more, not {usd!r}")
    return float(usd)


def limits_of_blocks(context: Context | None = None) -> tuple[Limit, ...]:
    limits = get_value(LIMITS_KEY, context)
    return limits if isinstance(limits, tuple) else ()


def _in_force(span: Span, context: Context | None) -> tuple[Limit, ...]:
    usd, trace_id = usd_for_each_run(), span.get_span_context().trace_id
    if usd is None:
        return limits_of_blocks(context)
    with _lock:
        # The first call of a loop with no root span has no trace yet.
        own = _run_limits.pop(trace_id, None) or Limit(usd, None)
        if trace_id:
            _run_limits[trace_id] = own
        if len(_run_limits) > _MAX_REMEMBERED_RUNS:
            _run_limits.popitem(last=False)
    return (*limits_of_blocks(context), own)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)

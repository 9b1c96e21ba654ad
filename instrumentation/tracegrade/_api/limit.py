"""A brake on what a block of code spends."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.context import attach, get_current, set_value

from tracegrade._adapters import catalog
from tracegrade._shared.errors import TracegradeError
from tracegrade._tracing import limits


@contextmanager
def limit(*, usd: float | None = None, model_calls: int | None = None) -> Iterator[None]:
    """Raise `LimitExceeded` in place of the next model call, once the block has spent `usd` or made `model_calls`.

    The call that crosses a limit in dollars is completed, since its cost is only known afterwards. After a call whose
    cost is unknown, such a limit allows no more. Threads and tasks that the block starts share its limit.
    """
    if usd is None and model_calls is None:
        raise TracegradeError("limit: give usd, model_calls or both")
    if model_calls is not None and (type(model_calls) is not int or model_calls < 0):
        raise TracegradeError(f"limit: model_calls must be a whole number of 0 or more, not {model_calls!r}")
    added = limits.Limit(None if usd is None else limits.checked_usd(usd), model_calls)
    if usd is not None:
        limits.pricing()  # a config that cannot be read is refused before anything is spent
    catalog.install()  # the limit holds without `init` too
    outside = get_current()
    attach(set_value(limits.LIMITS_KEY, (*limits.limits_of_blocks(), added)))
    try:
        yield
    finally:
        # No token: a generator may leave the block in another task than the one that entered it.
        attach(outside)

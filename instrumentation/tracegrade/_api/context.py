"""Who and what a run is for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.context import attach, get_current, set_value
from opentelemetry.trace import format_trace_id

from tracegrade._shared import attribute_names
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.context import CONTEXT_KEY, identity, inherited
from tracegrade._tracing.error_guard import suppress_internal_errors


@contextmanager
def context(
    *, session: object = None, user: object = None, tenant: object = None, **metadata: object
) -> Iterator[None]:
    """Put these on every span started inside the block, by any library. Runs that share a session form one task."""
    outside = get_current()
    with suppress_internal_errors:
        identities = {attribute_names.SESSION: session, attribute_names.USER: user, attribute_names.TENANT: tenant}
        added: dict[str, Any] = {key: identity(value) for key, value in identities.items() if value is not None}
        for name, value in metadata.items():
            if value is not None:
                small = isinstance(value, bool | float) or (isinstance(value, int) and value.bit_length() < 64)
                masked = policy.masker.mask_value(value if small else policy.text(value), name)
                added[attribute_names.METADATA_PREFIX + name] = masked
        # The block is often opened inside the agent, whose span has started already.
        span = implicit_runs.current_span()
        if span.is_recording():
            present = getattr(span, "attributes", None) or {}
            span.set_attributes({key: value for key, value in added.items() if key not in present})
        attach(set_value(CONTEXT_KEY, {**inherited(outside), **added}))
    try:
        yield
    finally:
        # No token: a generator may leave the block in another task than the one that entered it.
        attach(outside)


def current_trace_id() -> str | None:
    """The id of the run under way, to keep for a later `score(..., trace_id=...)`. None outside a run."""
    span_context = implicit_runs.current_span().get_span_context()
    return format_trace_id(span_context.trace_id) if span_context.is_valid else None

"""Our tracer, and how a failure is recorded on a span."""

import traceback

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer, TracerProvider

from tracegrade._shared.attribute_names import SCOPE
from tracegrade._shared.control_flow import HANDOFFS, PAUSES
from tracegrade._tracing.content import policy

# Libraries whose tracing we switched on. What they record is ours to mask, for every exporter.
adopted_scopes: set[str] = set()

_tracer = trace.get_tracer(SCOPE)
_CONTROL_FLOW = PAUSES | HANDOFFS | {"GeneratorExit", "GraphBubbleUp"}


def tracer() -> Tracer:
    return _tracer


def use_provider(provider: TracerProvider) -> None:
    global _tracer
    _tracer = provider.get_tracer(SCOPE)


def scope_of(span: object) -> str | None:
    scope = getattr(span, "instrumentation_scope", None)
    return scope.name if scope else None


def is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not any(kind.__name__ in _CONTROL_FLOW for kind in type(error).__mro__)


def is_pause(error: BaseException) -> bool:
    return any(kind.__name__ in PAUSES for kind in type(error).__mro__)


def mark_reported_failure(span: Span, kind: str, cause: object) -> None:
    """For a call that returned, with a result that says that it failed."""
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, policy.text(cause) if policy.capture and cause else None)


def mark_failed(span: Span, error: BaseException) -> None:
    """Like `record_exception`, but masked: error messages often quote keys and arguments."""
    kind = type(error).__qualname__
    event = {"exception.type": kind}
    if policy.capture:
        try:
            event["exception.message"] = policy.text(str(error))
        except Exception:
            event["exception.message"] = kind
        event["exception.stacktrace"] = policy.text("".join(traceback.format_tb(error.__traceback__, limit=-12)))
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, event.get("exception.message") or kind)
    span.add_event("exception", event)

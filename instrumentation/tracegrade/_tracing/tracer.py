"""Our tracer, and the guard that keeps our own faults away from the agent."""

import logging
import traceback
from collections.abc import Mapping
from types import TracebackType

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer, TracerProvider

from tracegrade._tracing.content import policy

SCOPE = "tracegrade"
OPERATION = "gen_ai.operation.name"

log = logging.getLogger("tracegrade")

# Libraries whose tracing we switched on. What they record is ours to mask, for every exporter.
adopted_scopes: set[str] = set()

_tracer = trace.get_tracer(SCOPE)
_warned: set[str] = set()
# Exceptions that steer a program and are no failure. LangGraph pauses and hands over by raising.
_CONTROL_FLOW = {"GeneratorExit", "GraphBubbleUp"}


def tracer() -> Tracer:
    return _tracer


def use_provider(provider: TracerProvider) -> None:
    global _tracer
    _tracer = provider.get_tracer(SCOPE)


def scope_of(span: object) -> str | None:
    scope = getattr(span, "instrumentation_scope", None)
    return scope.name if scope else None


def set_plain_attributes(span: Span, attributes: Mapping[str, str | bool]) -> None:
    """Set text and flags on a recording span. The SDK's checks of them would be a sixth of a tool call's cost."""
    try:
        bounded = span._attributes  # type: ignore[attr-defined]
        if bounded.max_value_len is None and len(bounded._dict) + len(attributes) <= bounded.maxlen:
            bounded._dict.update(attributes)
            return
    except (AttributeError, TypeError):
        pass
    span.set_attributes(attributes)


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        log.warning("tracegrade: %s", message)


def note_fault(error: Exception) -> None:
    warn_once("fault", f"part of a trace was not recorded ({type(error).__name__}); the agent is not affected")
    log.debug("tracegrade: the fault was", exc_info=error)


class _Guard:
    """Costs two calls. What runs for every span catches for itself, which is free, and calls `note_fault`."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        note_fault(error)
        return True


harmless = _Guard()


def is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not any(kind.__name__ in _CONTROL_FLOW for kind in type(error).__mro__)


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

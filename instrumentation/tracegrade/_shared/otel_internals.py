"""Every use of OpenTelemetry's private parts, so that a new version of it is checked in one place."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from opentelemetry import trace
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context
from opentelemetry.trace import Span, Status, TracerProvider

S = TypeVar("S")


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


def attributes_of(span_or_event: Any) -> Mapping[str, Any]:
    """The plain dict behind the SDK's mapping, which is ten times quicker to walk. Do not change it."""
    return getattr(span_or_event._attributes, "_dict", None) or span_or_event.attributes or {}


def events_of(span: Any) -> Iterable[Any]:
    """Without the copy that the public property makes."""
    return span._events or ()


def replace_content(
    span: Any, attributes: Mapping[str, Any], status: Status, clean: Callable[[Mapping[str, Any]], Mapping[str, Any]]
) -> None:
    """The SDK has no public way to remove an attribute or to change an event. `clean` is applied to each event."""
    span._attributes._dict = dict(attributes)
    span._status = status
    for event in span.events:
        event._attributes = clean(event.attributes)


def with_resource(span: S, resource: object) -> S:
    changed: Any = copy.copy(span)
    changed._resource = resource
    return changed  # type: ignore[no-any-return]


def untraced_context() -> Context:
    """A context in which instrumentors record nothing."""
    return Context({_SUPPRESS_INSTRUMENTATION_KEY: True})


def allow_replacing_provider(ours: TracerProvider, join: Callable[[TracerProvider], bool]) -> None:
    """OpenTelemetry keeps the first provider that is set. If the program sets its own after ours, the program wins."""
    refuse = trace._set_tracer_provider

    def replace(tracer_provider: TracerProvider, log: bool) -> None:
        if trace.get_tracer_provider() is ours is not tracer_provider and join(tracer_provider):
            trace._TRACER_PROVIDER = tracer_provider
        else:
            refuse(tracer_provider, log)

    trace._set_tracer_provider = replace

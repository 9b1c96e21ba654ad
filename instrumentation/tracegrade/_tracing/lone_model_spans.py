"""Another instrumentor's span for a model call that we record too, where that span is a trace of its own."""

from contextvars import ContextVar
from typing import Any
from weakref import ref

from opentelemetry.trace import Span, get_current_span

from tracegrade._shared.attribute_names import OPERATION, RECORDED_ELSEWHERE, SCOPE

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name")
_KIND = "openinference.span.kind"

latest_root: ContextVar[ref[Span] | None] = ContextVar("tracegrade.latest_root", default=None)


def take_over(model: object) -> bool:
    """Marks such a span for the call that begins, so that readers leave it out. False if the call has a real parent."""
    current = get_current_span()
    if current.get_span_context().is_valid:
        if is_lone := _is_lone_model_span(current):
            current.set_attribute(RECORDED_ELSEWHERE, True)
        return is_lone
    root = latest() if (latest := latest_root.get()) else None
    if root and model and root.is_recording() and _is_lone_model_span(root):
        attributes = getattr(root, "attributes", {})
        if any(attributes.get(key) == model for key in _MODEL_KEYS):
            root.set_attribute(RECORDED_ELSEWHERE, True)
    return True


def _is_lone_model_span(span: Any) -> bool:
    """Some say what kind of span it is only when it ends."""
    if getattr(span, "parent", True) is not None or getattr(span.instrumentation_scope, "name", None) == SCOPE:
        return False
    attributes = span.attributes or {}
    if OPERATION in attributes:
        return attributes[OPERATION] in _MODEL_OPERATIONS
    if _KIND in attributes:
        return bool(attributes[_KIND] == "LLM")
    return any(key in _MODEL_KEYS or key.startswith("llm.") for key in attributes)

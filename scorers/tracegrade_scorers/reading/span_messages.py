"""A span's messages, for showing to people."""

from tracegrade._shared.messages import Message
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.registry import dialect_of


def messages_of(span: Span) -> tuple[list[Message], list[Message]]:
    """What went into a model call and what came out. Take spans from `tree.spans_with_logs` to include log records."""
    dialect = dialect_of(span)
    return dialect.inputs(span), dialect.outputs(span)

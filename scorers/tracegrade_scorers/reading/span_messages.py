"""A span's messages, for showing to people."""

from tracegrade._shared.messages import Message
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.assembly.model_calls import fullest
from tracegrade_scorers.reading.dialects.registry import dialect_of


def messages_of(*spans: Span) -> tuple[list[Message], list[Message]]:
    """What went into a model call and what came out, by the fullest of the spans that report it.

    Take spans from `tree.spans_with_logs` to include log records.
    """
    inputs = fullest([dialect_of(span).inputs(span) for span in spans])
    return inputs, fullest([dialect_of(span).outputs(span) for span in spans])

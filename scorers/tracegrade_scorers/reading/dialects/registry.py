"""Which dialect a span is written in."""

from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.dialects.base import Dialect
from tracegrade_scorers.reading.dialects.genai import GenAI
from tracegrade_scorers.reading.dialects.google_adk import GoogleADK
from tracegrade_scorers.reading.dialects.langfuse import Langfuse
from tracegrade_scorers.reading.dialects.langsmith import LangSmith
from tracegrade_scorers.reading.dialects.logfire import Logfire
from tracegrade_scorers.reading.dialects.mlflow import MLflow
from tracegrade_scorers.reading.dialects.openinference import OpenInference
from tracegrade_scorers.reading.dialects.openlit import OpenLIT
from tracegrade_scorers.reading.dialects.openllmetry import OpenLLMetry
from tracegrade_scorers.reading.dialects.vercel import VercelAI

# The first that claims a span reads it. Backends that stamp other libraries' spans come last.
_DIALECTS: tuple[Dialect, ...] = (
    OpenInference(),
    VercelAI(),
    GoogleADK(),
    OpenLLMetry(),
    OpenLIT(),
    LangSmith(),
    Langfuse(),
    Logfire(),
    MLflow(),
)
_MARKERS = frozenset(marker for dialect in _DIALECTS for marker in dialect.markers)
_CONVENTIONS = GenAI()


def dialect_of(span: Span) -> Dialect:
    attributes = span.attributes
    if _MARKERS.isdisjoint(attributes):
        return _CONVENTIONS
    return next(dialect for dialect in _DIALECTS if any(marker in attributes for marker in dialect.markers))

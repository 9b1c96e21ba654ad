"""MLflow's traces, in versions 2 and 3 of its schema: `Trace.to_json()`, or the rows of `search_traces()`."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.values import as_dict, as_list, as_name, decoded, first
from tracegrade_scorers.model.span import Event, Span, attribute_text
from tracegrade_scorers.reading.files.conversion import (
    Notice,
    Record,
    metadata_attributes,
    score_event,
    set_attributes,
    stated,
)
from tracegrade_scorers.reading.files.span_dumps import span_of, time_ns

_ID_KEYS = ("trace_id", "span_id", "parent_span_id")
_NUMBERED = re.compile(r"(.+)_\d+")
_JUDGES_VERDICTS = {"yes": "pass", "no": "fail"}


def is_trace(document: dict[str, Any]) -> bool:
    if isinstance(document.get("info"), dict):
        return "data" in document and not document["info"].keys().isdisjoint(("trace_id", "request_id"))
    return "spans" in document and ("trace_metadata" in document or "request_metadata" in document)


def is_span(document: dict[str, Any]) -> bool:
    return isinstance(document.get("attributes"), dict) and "mlflow.traceRequestId" in document["attributes"]


def trace_records(document: dict[str, Any]) -> Iterator[Record]:
    if "info" in (whole := as_dict(document.get("trace"))):  # a row has the trace itself in a column
        document = whole
    info = document.get("info") or document
    listed = as_dict(document.get("data") or document).get("spans") or []
    if isinstance(listed, str) and listed != "[]":
        raise ValueError("the spans of an MLflow trace cannot be read from this text. Save each trace with to_json()")
    spans = [mlflow_span(span) for span in as_list(listed)]
    if not spans:
        name = attribute_text(first(info, "trace_id", "request_id"))
        yield Notice("has an MLflow trace without its spans, which is left out", name)
        return
    metadata = as_dict(first(info, "trace_metadata", "request_metadata"))
    if str(metadata.get("mlflow.trace_schema.version")) == "2":
        _unnumber(spans)
    labels = {**metadata, **as_dict(info.get("tags"))}
    own = {key: value for key, value in labels.items() if not key.startswith("mlflow.")}
    root = next((span for span in spans if not span.parent_id), spans[0])
    identity = {names.SESSION: labels.get("mlflow.trace.session"), names.USER: labels.get("mlflow.trace.user")}
    set_attributes(root, identity | metadata_attributes(own))
    # An expectation is no score, and feedback that was overridden is no longer valid.
    feedback = [each for each in as_list(info.get("assessments")) if each.get("feedback")]
    root.events += tuple(_score(each) for each in feedback if each.get("valid") is not False)
    yield from spans


def mlflow_span(document: dict[str, Any]) -> Span:
    ids = {key: base64.b64decode(text).hex() for key in _ID_KEYS if (text := str(document.get(key))).endswith("=")}
    span = span_of(document | ids)
    cost = as_dict(span.attributes.get("mlflow.llm.cost"))
    set_attributes(span, {names.BILLED: stated(cost.get("total_cost"), "total_cost") or None})
    return span


def _unnumber(spans: list[Span]) -> None:
    """Version 2 tells spans of one name apart as `lookup_1` and `lookup_2`, which would make them two tools."""
    stems = [match[1] if (match := _NUMBERED.fullmatch(span.name)) else None for span in spans]
    counts = Counter(stems)
    for span, stem in zip(spans, stems, strict=True):
        function = as_name(decoded(span.attributes.get("mlflow.spanFunctionName")))
        if stem and counts[stem] > 1 and function != span.name:
            span.name = stem


def _score(assessment: dict[str, Any]) -> Event:
    value = assessment["feedback"].get("value")
    event = score_event(
        first(assessment, "assessment_name", "name"),
        time_ns(first(assessment, "last_update_time", "create_time", "last_update_time_ms", "create_time_ms")),
        _JUDGES_VERDICTS.get(value.lower(), value) if isinstance(value, str) else value,
        reason=assessment.get("rationale"),
    )
    if error := as_dict(assessment["feedback"].get("error") or assessment.get("error")):
        cause = attribute_text(first(error, "error_message", "error_code")) or "error"
        event.attributes = {**event.attributes, "error.type": cause}
    return event

"""Phoenix's spans and their annotations, as its API and its data frames give them."""

import math
from collections.abc import Iterator
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.values import as_dict, as_list, first
from tracegrade_scorers.model.span import LogRecord, Span
from tracegrade_scorers.reading.files.conversion import score_event, score_log, set_attributes, stated
from tracegrade_scorers.reading.files.span_dumps import hex_id, span_of, time_ns

_KINDS = {"LLM", "CHAIN", "TOOL", "AGENT", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT"}
_COLUMN = "attributes."
_METADATA = "metadata."
_JSON_VALUES = (".value", "parameters", ".arguments", ".json_schema", "metadata")


def is_span(document: dict[str, Any]) -> bool:
    in_columns = "context.trace_id" in document and any(key.startswith(_COLUMN) for key in document)
    return in_columns or ("name" in document and _kind(document) in (*_KINDS, "UNKNOWN"))


def is_annotation(document: dict[str, Any]) -> bool:
    return "annotator_kind" in document and not document.keys().isdisjoint(("span_id", "trace_id"))


def phoenix_span(document: dict[str, Any]) -> Span:
    """Phoenix takes the kind out of the attributes, and nests or flattens the rest in several ways."""
    columns = {key.removeprefix(_COLUMN): value for key, value in document.items() if key.startswith(_COLUMN)}
    attributes = dict(_flattened(as_dict(document.get("attributes")) | columns))
    if (kind := _kind(document)) in _KINDS:
        attributes.setdefault("openinference.span.kind", kind)
    for key in [key for key in attributes if key.startswith(("llm.token_count.", "llm.cost."))]:
        attributes[key] = stated(attributes[key], key)
    if cost := attributes.get("llm.cost.total"):
        attributes[names.BILLED] = cost
    fields = {key: value for key, value in document.items() if not _is_missing(value)}
    return with_whole_metadata(span_of(fields | {"attributes": attributes, "events": as_list(document.get("events"))}))


def with_whole_metadata(span: Span) -> Span:
    """The API gives `metadata.tenant` for what was sent as one JSON attribute."""
    parts = {key.removeprefix(_METADATA): text for key, text in span.attributes.items() if key.startswith(_METADATA)}
    if parts:
        set_attributes(span, {"metadata": as_dict(span.attributes.get("metadata")) | parts})
    return span


def annotation_log(annotation: dict[str, Any]) -> LogRecord:
    """That of a span does not name its trace."""
    result = as_dict(annotation.get("result")) or {key.removeprefix("result."): annotation[key] for key in annotation}
    event = score_event(
        first(annotation, "annotation_name", "name"),
        time_ns(first(annotation, "updated_at", "created_at")),
        result.get("score"),
        result.get("label"),
        result.get("explanation"),
    )
    return score_log(event, hex_id(annotation.get("trace_id"), 32), hex_id(annotation.get("span_id"), 16))


def _kind(document: dict[str, Any]) -> str:
    return str(first(document, "span_kind", "spanKind")).strip().upper()


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        key = prefix + name
        if key.endswith(_JSON_VALUES) or key.startswith((_METADATA, "gen_ai.input.", "gen_ai.output.", "gen_ai.tool.")):
            nested = None
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            nested = {str(index): item for index, item in enumerate(value)}
        else:
            nested = value if isinstance(value, dict) else None
        if nested is not None:
            yield from _flattened(nested, key + ".")
        elif not _is_missing(value):
            yield key, value

"""Langfuse's traces, observations and scores, as its API, its pages and its batch exports give them."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.values import as_dict, as_list, as_name, as_text, first
from tracegrade_scorers.model.span import Event, Span, attribute_text
from tracegrade_scorers.reading.files.conversion import (
    Notice,
    Record,
    metadata_attributes,
    present,
    score_event,
    score_log,
    stable_id,
    stated,
)
from tracegrade_scorers.reading.files.span_dumps import time_ns

# Every other list in a row of a batch export is the values of a score.
_OWN_LISTS = {"tags", "tracetags", "observations", "scores", "comments", "input", "output", "metadata", "children"}
_OWN_LISTS |= {"toolcalls", "toolcallnames", "tooldefinitions"}
_SENT_AS_OTLP = ("attributes", "resourceAttributes", "scope")  # what Langfuse keeps of a span in its metadata


def is_export(document: dict[str, Any]) -> bool:
    keys = {_plain(key) for key in document}
    if "id" not in keys:
        return keys >= {"trace", "observations"}
    if "traceid" in keys:
        return "spanid" not in keys and (keys >= {"type", "starttime"} or keys >= {"name", "datatype"})
    return "timestamp" in keys and "messages" not in keys and not keys.isdisjoint(("observations", "bookmarked"))


def records(document: dict[str, Any]) -> Iterator[Record]:
    row = _fields(document)
    if "id" not in row:  # the download from a trace's page
        trace = as_dict(row["trace"])
        yield from _trace_records(trace, [*as_list(trace.get("observations")), *as_list(row["observations"])])
    elif "traceid" not in row:
        yield from _trace_records(document, as_list(row.get("observations")))
    elif "starttime" in row:
        if row["traceid"]:
            yield _observation_span(document, stable_id(row["traceid"], 32), {})
        else:
            yield Notice("has a Langfuse observation of no trace, which is left out", attribute_text(row["id"]))
    elif row["traceid"]:
        yield score_log(_score(row), stable_id(row["traceid"], 32))
    else:
        yield Notice("has a Langfuse score of no single trace, which is left out", attribute_text(row["name"]))


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _fields(document: dict[str, Any]) -> dict[str, Any]:
    """The API writes `traceId`, and the Python SDK and the exports to blob storage write `trace_id`."""
    return {_plain(key): value for key, value in document.items()}


def _trace_records(document: dict[str, Any], observations: list[Any]) -> Iterator[Record]:
    trace = _fields(document)
    trace_id, start = stable_id(trace["id"], 32), time_ns(trace.get("timestamp"))
    resource = _resource(trace)
    by_id = {each["id"]: each for each in observations if isinstance(each, dict)}  # a list of traces has only ids
    spans = [_observation_span(each, trace_id, resource) for each in by_id.values()]
    attributes = {
        "langfuse.observation.type": "agent",
        "langfuse.trace.input": _content(trace.get("input")),
        "langfuse.trace.output": _content(trace.get("output")),
        **_identity(trace),
    }
    root = Span(
        trace_id,
        stable_id(f"trace {trace_id}", 16),
        "",
        attribute_text(trace.get("name")),
        min([span.start_ns for span in spans if span.start_ns] or [start]),
        max([span.end_ns for span in spans] or [start]),
        present(attributes),
        resource,
        events=_scores(document, start),
    )
    # A trace that joined another system's has a top whose parent was never sent to Langfuse.
    known = {span.span_id for span in spans}
    tops = [span for span in spans if span.parent_id not in known]
    for top in tops:
        top.parent_id = root.span_id
    if tops and (last := max(tops, key=lambda top: top.end_ns)).status == "Error":
        root.status, root.status_message = last.status, last.status_message
    if not spans:
        yield Notice("has a Langfuse trace without its observations, so give their export too", trace_id)
    yield root
    yield from spans


def _observation_span(document: dict[str, Any], trace_id: str, resource: dict[str, str]) -> Span:
    row = _fields(document)
    metadata = as_dict(row.get("metadata"))
    sent = as_dict(metadata.get("attributes"))
    tool = first(sent, "ai.toolCall.name", "gen_ai.tool.name", "tool.name")
    kind = attribute_text(row["type"]).strip().lower()
    kind = "tool" if tool and kind == "span" else kind
    output = _content(row.get("output"))
    if asked := as_list(sent.get("ai.response.toolCalls")):  # Langfuse keeps only the text of such a reply
        output = as_text({"role": "assistant", "content": sent.get("ai.response.text", output), "tool_calls": asked})
    attributes = {
        "langfuse.observation.type": kind,
        "langfuse.observation.input": _content(row.get("input")),
        "langfuse.observation.output": output,
        "gen_ai.tool.name": tool if kind == "tool" else None,
        names.CALL_ID: first(sent, "ai.toolCall.id", names.CALL_ID),
        **_identity(row),
    }
    billed = _billed(row)
    if kind == "embedding":
        attributes[names.OPERATION] = names.EMBEDDINGS
    if kind in ("generation", "embedding") or any(billed.values()):
        attributes |= billed
        attributes["gen_ai.request.model"] = first(row, "model", "providedmodelname")
        attributes["gen_ai.response.id"] = first(sent, "gen_ai.response.id", "ai.response.id")
        attributes["gen_ai.provider.name"] = metadata.get("ls_provider") or sent.get("gen_ai.provider.name")
    start = time_ns(row["starttime"])
    failed = attribute_text(row.get("level")).strip().upper() == "ERROR"
    return Span(
        trace_id,
        stable_id(row["id"], 16),
        stable_id(row.get("parentobservationid"), 16),
        attribute_text(row.get("name")),
        start,
        max(start, time_ns(row.get("endtime"))),
        present(attributes),
        _resource(row) | resource,
        status="Error" if failed else "Unset",
        status_message=attribute_text(row.get("statusmessage")) if failed else "",
        events=_scores(document, start),
    )


def _billed(row: dict[str, Any]) -> dict[str, object]:
    """Langfuse writes zero for what it does not know."""
    usage = as_dict(row.get("usagedetails"))
    if not usage:
        old = as_dict(row.get("usage"))
        if old.get("unit") in (None, "TOKENS"):
            usage = {
                "input": first(old, "input", "promptTokens") or first(row, "prompttokens", "inputusage"),
                "output": first(old, "output", "completionTokens") or first(row, "completiontokens", "outputusage"),
            }
    for kind in ("input", "output"):
        if kind in usage:
            usage = usage | {kind: stated(usage[kind], f"the {kind} usage")}
    costs = as_dict(row.get("costdetails"))
    total = stated(costs.get("total") or first(row, "calculatedtotalcost", "totalcost"), "the total cost")
    parts = {key: stated(cost, f"the {key} cost") or 0 for key, cost in costs.items() if key != "total"}
    return {
        "langfuse.observation.usage_details": usage if any(usage.values()) else None,
        names.BILLED: total or sum(parts.values()) or None,
        "gen_ai.usage.output_cost": sum(cost for key, cost in parts.items() if "output" in key) or None,
    }


def _content(value: Any) -> str | None:
    return None if value in (None, "null") else as_text(value)


def _identity(row: dict[str, Any]) -> dict[str, object]:
    metadata = {key: value for key, value in as_dict(row.get("metadata")).items() if key not in _SENT_AS_OTLP}
    return {names.SESSION: row.get("sessionid"), names.USER: row.get("userid"), **metadata_attributes(metadata)}


def _resource(row: dict[str, Any]) -> dict[str, str]:
    sent = as_dict(as_dict(row.get("metadata")).get("resourceAttributes"))
    own = {"service.version": row.get("release"), "deployment.environment.name": row.get("environment")}
    return present(sent) | present({key: value for key, value in own.items() if value not in ("", "default")})


def _scores(document: dict[str, Any], start: int) -> tuple[Event, ...]:
    events = [_score(_fields(score)) for score in as_list(document.get("scores")) if isinstance(score, dict)]
    columns = {key: value for key, value in document.items() if _plain(key) not in _OWN_LISTS}
    for name, column in (columns | as_dict(document.get("scores"))).items():
        values = as_list(column)
        if values and all(isinstance(value, int | float) for value in values):
            events.append(score_event(name, start, fmean(values)))
        elif values and all(map(as_name, values)):
            events.append(score_event(name, start, None, values[-1]))
    return tuple(events)


def _score(score: dict[str, Any]) -> Event:
    value, label = score.get("value"), score.get("stringvalue")
    if score.get("datatype") == "CATEGORICAL" and label and not score.get("configid"):
        value = None  # with no config to map it, a category's number is always zero
    return score_event(score["name"], time_ns(score.get("timestamp")), value, label, score.get("comment"))

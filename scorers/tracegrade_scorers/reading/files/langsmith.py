"""LangSmith's runs, flat or with their `child_runs`, and its feedback."""

from collections.abc import Iterator
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.values import as_dict, as_list, as_text, first, literal, parsed
from tracegrade_scorers.model.span import Event, Span, attribute_text
from tracegrade_scorers.reading.files.conversion import (
    Notice,
    Record,
    present,
    score_event,
    score_log,
    stable_id,
    token_attributes,
)
from tracegrade_scorers.reading.files.span_dumps import time_ns

_UUID_CHARS = 36
_RUN_TYPES = ("llm", "tool", "chain", "retriever", "embedding", "prompt", "parser")


def is_run(document: dict[str, Any]) -> bool:
    return "run_type" in document and "id" in document


def is_feedback(document: dict[str, Any]) -> bool:
    return document.keys() >= {"key", "run_id", "score"}


def feedback_record(feedback: dict[str, Any]) -> Record:
    given = time_ns(first(feedback, "modified_at", "created_at"))
    event = score_event(feedback["key"], given, feedback["score"], feedback.get("value"), feedback.get("comment"))
    if not (trace_id := stable_id(first(feedback, "trace_id", "run_id"), 32)):
        return Notice("has LangSmith feedback on no run, which is left out", attribute_text(feedback["key"]))
    return score_log(event, trace_id)


def run_records(run: dict[str, Any], parent: Span | None = None) -> Iterator[Record]:
    kind = attribute_text(run["run_type"]).strip().lower()
    if kind not in _RUN_TYPES:
        yield Notice("has a LangSmith run of unknown type, which is no model call and no tool call", kind)
    if kind == "tool" and not run.get("name"):
        raise ValueError(f"the LangSmith tool run {attribute_text(run['id'])[:60]} has no name")
    extra = as_dict(run.get("extra"))
    metadata = as_dict(extra.get("metadata"))
    parent_id = stable_id(run.get("parent_run_id"), 16) or (parent.span_id if parent else "")
    inputs, outputs = parsed(run.get("inputs")), parsed(run.get("outputs"))
    attributes: dict[str, object] = {f"langsmith.metadata.{key}": value for key, value in metadata.items()}
    if kind == "tool":
        inputs = _tool_arguments(inputs)
        attributes["gen_ai.tool.name"] = run.get("name")
        attributes[names.CALL_ID] = extra.get("tool_call_id")
        attributes[names.PENDING] = True if run.get("status") == "pending" else None
    if kind in ("llm", "embedding"):
        request = {**as_dict(inputs), **as_dict(extra.get("invocation_params"))}
        attributes["gen_ai.request.model"] = metadata.get("ls_model_name") or first(request, "model", "model_name")
        attributes["gen_ai.provider.name"] = metadata.get("ls_provider")
        attributes[names.OPERATION] = names.EMBEDDINGS if kind == "embedding" else None
        if prompts := as_list(request.get("prompts")):  # of a model that completes text
            inputs = prompts[0]
    # Every run has the totals of those below it. A root's count where it was exported without them.
    if kind in ("llm", "embedding") or not parent_id:
        attributes |= _billed(run)
    attributes["langsmith.span.kind"] = kind
    attributes["gen_ai.prompt"] = as_text(inputs) if inputs or (kind == "tool" and inputs == {}) else None
    attributes["gen_ai.completion"] = as_text(outputs) if outputs else None
    start = time_ns(run["start_time"])
    span = Span(
        parent.trace_id if parent else _trace_id(run),
        stable_id(run["id"], 16),
        parent_id,
        attribute_text(run.get("name")),
        start,
        max(start, time_ns(run.get("end_time"))),
        present(attributes),
        present({"service.name": run.get("session_name"), "service.version": metadata.get("revision_id")}),
        status="Error" if run.get("error") or run.get("status") == "error" else "Unset",
        status_message=attribute_text(run.get("error")),
        events=tuple(_score(*feedback, start) for feedback in as_dict(run.get("feedback_stats")).items()),
    )
    yield span
    for child in as_list(run.get("child_runs")):
        yield from run_records(child, span)


def _trace_id(run: dict[str, Any]) -> str:
    """A trace has the id of its root, which also leads `dotted_order`."""
    root = run.get("trace_id") or attribute_text(run.get("dotted_order")).partition(".")[0][-_UUID_CHARS:]
    if not root and run.get("parent_run_id"):
        raise ValueError(f"the LangSmith run {attribute_text(run['id'])[:60]} has a parent but no trace_id")
    return stable_id(root or run["id"], 32)


def _tool_arguments(inputs: Any) -> Any:
    """LangChain may record them as one text: `{"input": "{'order': 7}"}`."""
    if isinstance(inputs, dict) and inputs.keys() == {"input"} and isinstance(text := inputs["input"], str):
        return as_dict(text) or as_dict(literal(text)) or inputs
    return inputs


def _billed(run: dict[str, Any]) -> dict[str, float]:
    figures = token_attributes(run, input="prompt_tokens", output="completion_tokens", cost="total_cost")
    if not any(figures.values()):
        return {}
    figures |= token_attributes(
        as_dict(run.get("prompt_token_details")), cached="cache_read", cache_write="cache_creation"
    )
    return figures | token_attributes(as_dict(run.get("completion_token_details")), reasoning="reasoning")


def _score(name: str, stats: Any, given: int) -> Event:
    if not isinstance(stats, dict):
        return score_event(name, given, stats)
    counts = as_dict(stats.get("values"))
    reason = "; ".join(map(attribute_text, filter(None, as_list(stats.get("comments"))))) or None
    return score_event(
        name, given, stats.get("avg"), max(counts, key=lambda label: counts[label], default=None), reason
    )

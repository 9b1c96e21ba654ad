"""Inspect's evaluation logs. Each sample, in each epoch, is one run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import message_from, result_text
from tracegrade._shared.semconv_messages import convert
from tracegrade._shared.values import as_count, as_dict, as_text, dig, first
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.model.span import Event, Span
from tracegrade_scorers.reading.files.conversion import (
    SHARED_TOTALS,
    Notice,
    Record,
    SpanWriter,
    meet_totals,
    metadata_attributes,
    score_event,
    set_attributes,
    stable_id,
    token_attributes,
)
from tracegrade_scorers.reading.files.span_dumps import time_ns
from tracegrade_scorers.reading.labels import label_attributes
from tracegrade_scorers.reading.outside_scores import outside_score_from

_GRADES = {"C": (1, "correct"), "I": (0, "incorrect"), "P": (0.5, "partial"), "N": (0, "incorrect")}
_ATTACHMENT = "attachment://"


def is_log(document: dict[str, Any]) -> bool:
    return isinstance(document.get("eval"), dict) and "task" in document["eval"]


def log_records(log: dict[str, Any]) -> Iterator[Record]:
    if not log.get("samples"):
        yield Notice("is an Inspect log without samples")
    for sample in log.get("samples") or ():
        yield from _Sample(log["eval"], sample).records()


class _Sample:
    def __init__(self, evaluation: dict[str, Any], sample: dict[str, Any]) -> None:
        self._evaluation, self._sample = evaluation, sample
        older = as_dict(sample.get("transcript"))
        self._events = sample.get("events") or older.get("events") or []
        self._attachments = sample.get("attachments") or older.get("content") or {}
        # A retried evaluation copies the samples that were done, with their uuid.
        identity = sample.get("uuid") or [*map(evaluation.get, ("run_id", "task_id")), sample["id"], sample["epoch"]]
        start = time_ns(sample.get("started_at") or dig(self._events, 0, "timestamp") or evaluation.get("created"))
        resource = {"service.name": evaluation["task"], "service.version": dig(evaluation, "revision", "commit")}
        self._writer = SpanWriter(stable_id(identity, 32), resource, start)
        self._root = self._writer.add_agent(evaluation.get("solver") or evaluation["task"])
        self._groups: dict[str, dict[str, Any]] = {}  # Inspect's own spans
        self._span_of_group: dict[str, Span] = {}
        self._calls: dict[str, list[Span]] = defaultdict(list)  # by model
        self._prompted: set[str] = set()
        self._notices: list[Notice] = []

    def records(self) -> Iterator[Record]:
        sample, root = self._sample, self._root
        recorded = any(event["event"] == "model" for event in self._events)
        self._write(self._events if recorded else list(self._events_from_messages()), root)
        for model, usage in as_dict(sample.get("model_usage")).items():
            if usage.get("total_tokens") and not self._calls[model]:
                self._model_call({"model": model}, root, with_content=False)
            self._notices += [Notice(SHARED_TOTALS)] * meet_totals(self._calls[model], _figures(usage))
        root.end_ns = max(time_ns(sample.get("completed_at")), *(span.end_ns for span in self._writer.spans))
        root.events = tuple(self._scores())
        if error := sample.get("error"):
            root.status, root.status_message = "Error", as_text(as_dict(error).get("message") or error)
        request = self._resolved(sample["input"])
        if isinstance(request, list):
            request = next((_text(each) for each in reversed(request) if each["role"] == "user"), None)
        answer = dig(sample, "output", "completion") or _text(dig(sample, "output", "choices", 0, "message"))
        replies = [message for message in sample.get("messages") or () if message["role"] == "assistant"]
        answer = answer or _text(dig(replies, -1))
        own = {"sample": sample["id"], "epoch": sample["epoch"], "limit": dig(sample, "limit", "type")}
        set_attributes(
            root,
            {names.INPUT: request, names.OUTPUT: self._resolved(answer) or None}
            | metadata_attributes(as_dict(sample.get("metadata")) | own)
            | self._label(),
        )
        yield from self._notices
        yield from self._writer.spans

    def _write(self, events: list[dict[str, Any]], outer: Span) -> None:
        scorer = None  # older logs mark steps, and have no spans
        for event in events:
            kind = event["event"]
            if kind == "span_begin":
                self._groups[event["id"]] = event
            elif kind == "span_end" and (span := self._span_of_group.get(event["id"])):
                span.end_ns = max(span.end_ns, time_ns(event.get("timestamp")))
            elif kind == "step" and event.get("type") == "scorer":
                self._groups[step := f"scorer {event.get('name')}"] = event
                scorer = step if event.get("action") == "begin" else None
            elif kind == "subtask":
                self._write(event.get("events") or [], outer)
            elif kind == "model" and event.get("cache") == "read":
                self._notices.append(Notice("has a reply from Inspect's cache, which is not counted as a model call"))
            elif kind in ("model", "tool"):
                group = event.get("span_id") or scorer
                parent, scoring = self._place(group, outer)
                if kind == "model":
                    # A grader's words are in its score, and must not be taken for the agent's.
                    self._model_call(event, parent, with_content=not scoring)
                else:
                    tool = self._tool_call(event, parent)
                    if group and dig(self._groups, group, "type") == "tool":
                        self._span_of_group[group] = tool
                    self._write(event.get("events") or [], tool)

    def _place(self, group_id: str | None, outer: Span) -> tuple[Span, bool]:
        """The span that an event belongs below, and whether it is a scorer's."""
        groups: dict[str, dict[str, Any]] = {}
        while group_id in self._groups and group_id not in groups:
            groups[group_id] = self._groups[group_id]
            group_id = groups[group_id].get("parent_id")
        parent = outer
        for key, group in reversed(groups.items()):
            if key not in self._span_of_group and group.get("type") in ("agent", "scorer"):
                began = time_ns(group.get("timestamp"))
                self._span_of_group[key] = self._writer.add_agent(group.get("name"), parent, began)
            parent = self._span_of_group.get(key, parent)
        return parent, any(group.get("type") == "scorer" for group in groups.values())

    def _model_call(self, event: dict[str, Any], parent: Span, *, with_content: bool) -> None:
        output = as_dict(event.get("output"))
        provider, _, model = event["model"].partition("/")
        attributes = {
            names.OPERATION: "chat",
            "gen_ai.provider.name": provider if model else None,
            "gen_ai.request.model": model or provider,
            "gen_ai.response.model": output.get("model") if output.get("model") != event["model"] else None,
            names.HIDDEN_RETRIES: event.get("retries"),
            **_figures(as_dict(output.get("usage"))),
        }
        if with_content:
            attributes[names.INPUT_MESSAGES] = self._messages(self._new_input(event, parent))
            if choice := dig(output, "choices", 0):
                attributes[names.OUTPUT_MESSAGES] = self._messages([choice["message"]])
                attributes["gen_ai.response.finish_reasons"] = [choice.get("stop_reason")]
        start, end = time_ns(event.get("timestamp")), time_ns(event.get("completed"))
        call = self._writer.add("chat", attributes, end, parent, start)
        if error := event.get("error") or output.get("error"):
            call.status, call.status_message = "Error", as_text(self._resolved(error))
        self._calls[event["model"]].append(call)

    def _new_input(self, event: dict[str, Any], parent: Span) -> list[dict[str, Any]]:
        """After an agent's first call, only its last reply and what followed, to keep the size linear."""
        pool = dig(self._sample, "events_data", "messages") or []
        messages = event.get("input") or [
            each for start, end in event.get("input_refs") or () for each in pool[int(start) : int(end)]
        ]
        if parent.span_id not in self._prompted:
            self._prompted.add(parent.span_id)
            return messages
        return messages[max((at for at, each in enumerate(messages) if each["role"] == "assistant"), default=0) :]

    def _tool_call(self, event: dict[str, Any], parent: Span) -> Span:
        start, end = time_ns(event.get("timestamp")), time_ns(event.get("completed"))
        arguments = self._resolved(event.get("arguments"))
        tool = self._writer.add_tool(event["function"], event.get("id"), arguments, parent, start, end)
        result = result_text(self._resolved(event.get("result", "")))
        set_attributes(tool, {names.RESULT: result, names.PENDING: event.get("pending") or None})
        if event.get("error") or event.get("failed"):
            cause = first(as_dict(event.get("error")), "message", "type") or ""
            tool.status, tool.status_message = "Error", as_text(self._resolved(cause))
        return tool

    def _events_from_messages(self) -> Iterator[dict[str, Any]]:
        """For a log that was written or saved without events."""
        unsent: list[dict[str, Any]] = []
        asked: dict[str, dict[str, Any]] = {}
        for message in self._sample.get("messages") or ():
            if message["role"] == "assistant" and message.get("source") != "input":
                output = {"choices": [{"message": message}]}
                yield {"event": "model", "model": self._evaluation["model"], "input": unsent, "output": output}
                unsent, asked = [], {call["id"]: call for call in message.get("tool_calls") or ()}
            elif call := asked.get(message.get("tool_call_id")):
                yield {**call, "event": "tool", "result": message["content"], "error": message.get("error")}
            unsent.append(message)

    def _messages(self, messages: list[dict[str, Any]]) -> str:
        return as_text(convert([_chat_message(self._resolved(message)) for message in messages]))

    def _resolved(self, value: Any) -> Any:
        """Long texts are kept once, as attachments."""
        if isinstance(value, str):
            return (
                self._attachments.get(value.removeprefix(_ATTACHMENT), value)
                if value.startswith(_ATTACHMENT)
                else value
            )
        if isinstance(value, dict):
            return {key: self._resolved(item) for key, item in value.items()}
        return [self._resolved(item) for item in value] if isinstance(value, list) else value

    def _scores(self) -> Iterator[Event]:
        for name, score in as_dict(self._sample.get("scores")).items():
            given = score["value"]
            parts = {f"{name}.{key}": given[key] for key in given} if isinstance(given, dict) else {name: given}
            for part, value in parts.items():
                value, label = _GRADES.get(value, (value, None)) if isinstance(value, str) else (value, None)
                yield score_event(part, self._root.end_ns, value, label, self._resolved(score.get("explanation")))

    def _label(self) -> dict[str, str]:
        """The first score says whether the sample succeeded, if it is a verdict."""
        given = outside_score_from(self._root.events[0].attributes, "", 0, "trace") if self._root.events else None
        passed = given.score.passed if given else None
        task = f"{self._evaluation['task']}/{self._sample['id']}"
        return label_attributes(Label(task, as_count(self._sample["epoch"]), passed, []))


def _figures(usage: dict[str, Any]) -> dict[str, float]:
    """Some versions count the cache in the input and some do not. The total tells which."""
    return token_attributes(
        usage,
        input="input_tokens",
        output="output_tokens",
        total="total_tokens",
        cached="input_tokens_cache_read",
        cache_write="input_tokens_cache_write",
        reasoning="reasoning_tokens",
        cost="total_cost",
    )


def _chat_message(message: dict[str, Any]) -> dict[str, Any]:
    calls = [
        {"id": call.get("id"), "name": call["function"], "arguments": call.get("arguments")}
        for call in message.get("tool_calls") or ()
    ]
    error = as_dict(message.get("error"))
    return {
        "role": message["role"],
        "content": error.get("message") or message.get("content"),
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
        "is_error": True if error else None,
    }


def _text(message: Any) -> str:
    return message_from({"content": dig(message, "content")}, "user").text

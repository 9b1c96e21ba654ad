"""Trajectories in the Agent Trajectory Interchange Format, which Harbor writes."""

import json
from collections.abc import Iterator
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import message_from
from tracegrade._shared.semconv_messages import convert
from tracegrade._shared.values import as_count, as_dict, as_text, first
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.files.conversion import (
    INPUT_TOKENS,
    SHARED_TOTALS,
    Notice,
    Record,
    SpanWriter,
    meet_totals,
    set_attributes,
    stable_id,
    token_attributes,
)
from tracegrade_scorers.reading.files.span_dumps import time_ns

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_MOST_CALLS_IN_A_STEP = 1000


def is_trajectory(document: dict[str, Any]) -> bool:
    return str(document.get("schema_version")).upper().startswith("ATIF")


def trajectory_records(trajectory: dict[str, Any]) -> Iterator[Record]:
    """The id comes from the content, because several trajectories may share a session id."""
    agent = trajectory["agent"]
    start = next((time_ns(step["timestamp"]) for step in trajectory["steps"] if step.get("timestamp")), 0)
    resource = {"service.name": agent.get("name"), "service.version": agent.get("version")}
    writer = SpanWriter(stable_id(json.dumps(trajectory, sort_keys=True), 32), resource, start)
    reader = _Trajectory(trajectory, writer, None)
    reader.write()
    set_attributes(reader.span, {names.SESSION: trajectory.get("session_id")})
    yield from reader.notices
    yield from writer.spans


class _Trajectory:
    def __init__(self, trajectory: dict[str, Any], writer: SpanWriter, parent: Span | None) -> None:
        self.span = writer.add_agent(trajectory["agent"].get("name"), parent)
        self.calls: list[Span] = []  # also those of its sub-agents
        self.notices: list[Notice] = []
        self._trajectory = trajectory
        self._writer = writer
        self._subagents = {each["trajectory_id"]: each for each in trajectory.get("subagent_trajectories") or ()}
        self._unsent: list[dict[str, Any]] = []  # each call records only what is new, to keep the size linear
        self._unanswered: list[Span] = []
        self._said: str | None = None
        self._spans_other_files = False

    def write(self) -> None:
        for step in self._trajectory["steps"]:
            self._step(step)
        for subagent in self._subagents.values():  # no step refers to these
            self._delegate(subagent, self.span)
        for call in self._unanswered:
            set_attributes(call, {names.PENDING: True, names.UNANSWERED: True})
        self.span.end_ns = self._writer.now
        totals = token_attributes(
            as_dict(self._trajectory.get("final_metrics")),
            input="total_prompt_tokens",
            output="total_completion_tokens",
            cached="total_cached_tokens",
            cost="total_cost_usd",
        )
        if not self._spans_other_files:
            self.notices += [Notice(SHARED_TOTALS)] * meet_totals(self.calls, totals)
        elif totals.get(INPUT_TOKENS, 0) > sum(float(call.attributes.get(INPUT_TOKENS, 0)) for call in self.calls):
            self.notices.append(Notice("states totals that include other files' steps. Only its own are counted here"))

    def _step(self, step: dict[str, Any]) -> None:
        role = _ROLES.get(str(step["source"]).lower())
        if role is None:
            raise ValueError(f"step {step.get('step_id')} has the source {step['source']!r}, not system, user or agent")
        message = {"role": role, "content": step.get("message")}
        text, moment = message_from(message, role).text, time_ns(step.get("timestamp"))
        if role == "user" and text:
            self._said = text
            if names.INPUT not in self.span.attributes:
                set_attributes(self.span, {names.INPUT: text})
        if step.get("is_copied_context"):  # it ran, and was paid for, in an earlier trajectory
            self._spans_other_files = True
            self._unsent.append(message)
            return
        tools = []
        if role == "assistant":
            self._reply(step, message, moment)
            set_attributes(self.span, {names.OUTPUT: text or None})
            tools = [
                self._writer.add_tool(call["function_name"], call.get("tool_call_id"), call.get("arguments"), self.span)
                for call in step.get("tool_calls") or ()
            ]
            self._unanswered = list(tools)
        else:
            self._unsent.append(message)
            self._writer.now = max(self._writer.now, moment)
        for result in as_dict(step.get("observation")).get("results") or ():
            self._observe(result, tools)

    def _reply(self, step: dict[str, Any], message: dict[str, Any], end: int) -> None:
        count = as_count(step.get("llm_call_count"))
        if count == 0:
            return
        if count and count > _MOST_CALLS_IN_A_STEP:
            raise ValueError(f"step {step.get('step_id')} stands for more than {_MOST_CALLS_IN_A_STEP} model calls")
        model = step.get("model_name") or self._trajectory["agent"].get("model_name")
        attributes = {names.OPERATION: "chat", "gen_ai.request.model": model}
        calls = [self._writer.add("chat", attributes, end, self.span) for _ in range(count or 1)]
        metrics = as_dict(step.get("metrics"))
        figures = token_attributes(
            metrics, input="prompt_tokens", output="completion_tokens", cached="cached_tokens", cost="cost_usd"
        ) | token_attributes(as_dict(metrics.get("extra")), cache_write="cache_creation_input_tokens")
        for call in calls:
            set_attributes(call, dict.fromkeys(figures, 0))
        meet_totals(calls, figures)
        asked = [
            {"id": call.get("tool_call_id"), "name": call["function_name"], "arguments": call.get("arguments")}
            for call in step.get("tool_calls") or ()
        ]
        said = self._said if self.calls else None
        set_attributes(calls[0], {names.INPUT_MESSAGES: as_text(convert(self._unsent)), names.INPUT: said})
        set_attributes(calls[-1], {names.OUTPUT_MESSAGES: as_text(convert(message | {"tool_calls": asked}))})
        self.calls += calls
        self._unsent, self._said = [], None

    def _observe(self, result: dict[str, Any], tools: list[Span]) -> None:
        call_id = result.get("source_call_id")
        if call_id is None:  # it answers all of the step's calls, as one terminal's output does
            tool, self._unanswered = tools[-1] if tools else None, []
        else:
            tool = next((tool for tool in tools if tool.attributes.get(names.CALL_ID) == call_id), None)
            self._unanswered = [call for call in self._unanswered if call is not tool]
        for reference in result.get("subagent_trajectory_ref") or ():
            if subagent := self._subagents.pop(reference.get("trajectory_id"), None):
                self._delegate(subagent, tool or self.span)
            else:
                self._spans_other_files = True
                place = as_text(first(reference, "trajectory_path", "trajectory_id", "session_id"))
                self.notices.append(Notice("has a sub-agent in another file, which is read as a run of its own", place))
        content = message_from({"content": result.get("content")}, "user").text
        if tool:
            earlier = tool.attributes.get(names.RESULT)
            set_attributes(tool, {names.RESULT: f"{earlier}\n{content}" if earlier else content})
            tool.end_ns = self._writer.now
            if True in map(as_dict(result.get("extra")).get, ("is_error", "tool_result_is_error")):
                tool.status = "Error"
        if content:
            self._unsent.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def _delegate(self, trajectory: dict[str, Any], parent: Span) -> None:
        subagent = _Trajectory(trajectory, self._writer, parent)
        subagent.write()
        self.calls += subagent.calls
        self.notices += subagent.notices
        self._spans_other_files |= subagent._spans_other_files

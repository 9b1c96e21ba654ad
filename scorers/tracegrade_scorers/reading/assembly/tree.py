"""A trace's spans as a tree, each with its dialect and role."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from operator import attrgetter

from tracegrade._shared import attribute_names as names
from tracegrade._shared.control_flow import HANDOFFS, PAUSES
from tracegrade._shared.values import first
from tracegrade_scorers.model.span import Event, Span, Trace
from tracegrade_scorers.reading.dialects.base import Dialect, Role
from tracegrade_scorers.reading.dialects.registry import dialect_of

_MAX_ERROR_CHARS = 500
_ERROR_KEYS = (
    *("exception.type", "exception.message", "exception.stacktrace"),
    *("error.type", "error.message", "langfuse.observation.status_message"),
)
_CLASS_NAME = re.compile(r"(?:\w+\.)*(\w+)(?:$|[(:])")  # alone, or leading a message
_IN_TIME = attrgetter("start_ns", "end_ns", "span_id")


@dataclass(slots=True, eq=False)
class Node:
    span: Span
    dialect: Dialect
    role: Role
    parent: Node | None = None
    children: list[Node] = field(default_factory=list)
    owner: Node | None = None  # the nearest model, tool or agent span above
    tool: Node | None = None  # the nearest tool span above
    agent: str | None = None

    @property
    def library(self) -> tuple[str, Dialect]:
        return self.span.scope, self.dialect

    @property
    def failed(self) -> bool:
        marked = self.span.status == "Error" or bool(self.span.attributes.get("error.type"))
        return marked and not self._ended_by(PAUSES | HANDOFFS)

    @property
    def paused(self) -> bool:
        """It waits for approval, or was interrupted. Libraries give such a span any status."""
        span = self.span
        if span.attributes.get(names.PENDING) == "true" or "pydantic_ai.tool.deferral.name" in span.attributes:
            return True
        return bool(span.events or span.status == "Error") and self._ended_by(PAUSES)

    def _ended_by(self, exceptions: frozenset[str]) -> bool:
        span = self.span
        raised = [event.attributes for event in span.events if event.name == "exception"]
        texts = [span.attributes.get("error.type"), span.status_message]
        texts += (raised[-1].get("exception.type"), raised[-1].get("exception.message")) if raised else ()
        if any((named := _CLASS_NAME.match(text)) and named[1] in exceptions for text in texts if text):
            return True
        return "GraphInterrupt" in exceptions and any(text.startswith("(Interrupt(") for text in texts if text)

    @property
    def error(self) -> str | None:
        """The cause without its traceback, so that equal failures compare equal."""
        span = self.span
        raised = [event.attributes for event in span.events if event.name == "exception"]
        text: str | None = (raised[-1].get("exception.message") if raised else None) or span.status_message
        text = text or first(span.attributes, "error.message", "langfuse.observation.status_message", "error.type")
        text = text or (raised[-1].get("exception.type") if raised else None)
        return brief_error(text) if text else None

    @property
    def error_texts(self) -> list[str]:
        """All that the span says of its failure."""
        holders = [self.span.attributes, *(event.attributes for event in self.span.events if event.name == "exception")]
        texts = [self.span.status_message, *(holder.get(key) for holder in holders for key in _ERROR_KEYS)]
        return list(filter(None, texts))


@dataclass(slots=True)
class Tree:
    nodes: list[Node]  # by start time
    tops: list[Node]  # those whose parent is not in the trace
    by_role: dict[Role, list[Node]]


def brief_error(text: str) -> str:
    before, traceback, after = text.partition("Traceback (most recent call last)")
    return (before.strip() or (after.strip().rpartition("\n")[2] if traceback else ""))[:_MAX_ERROR_CHARS]


def spans_with_logs(trace: Trace) -> list[Span]:
    """Each span once, by start time, with its log records among its events."""
    spans: dict[str, Span] = {}
    for span in trace.spans:
        kept = spans.setdefault(span.span_id, span)
        if kept is not span and kept != span:
            spans[span.span_id] = max(kept, span, key=_fullness)
    events: dict[str, dict[object, Event]] = defaultdict(dict)
    for log in trace.logs:
        if log.span_id in spans:
            attributes = {**log.attributes, "body": log.body} if log.body else log.attributes
            key = (log.time_ns, log.event_name, *sorted(attributes.items()))
            events[log.span_id][key] = Event(log.event_name, log.time_ns, attributes)
    for span_id, logged in events.items():
        ordered = (logged[key] for key in sorted(logged))  # type: ignore[type-var]
        spans[span_id] = replace(spans[span_id], events=(*spans[span_id].events, *ordered))
    return sorted(spans.values(), key=_IN_TIME)


def _fullness(span: Span) -> tuple[object, ...]:
    """Of two versions of one span the later and fuller wins, whichever came first."""
    return span.end_ns, len(span.attributes), span.status, span.name, span.parent_id, sorted(span.attributes.items())


def build_tree(trace: Trace) -> Tree:
    nodes = []
    by_role: dict[Role, list[Node]] = defaultdict(list)
    for span in spans_with_logs(trace):
        dialect = dialect_of(span)
        nodes.append(node := Node(span, dialect, dialect.role(span)))
        if node.role is Role.MODEL and _names_an_embedding_model(span):
            node.role = Role.SIDE_CALL
        by_role[node.role].append(node)
    by_id = {node.span.span_id: node for node in nodes}
    tops: list[Node] = []
    for node in nodes:
        node.parent = by_id.get(node.span.parent_id)
        (node.parent.children if node.parent else tops).append(node)
    for agent in by_role[Role.AGENT]:
        if agent.span.scope == names.SCOPE and not agent.children:
            _take_in_bypassing_spans(agent)
    adopted = _agents_run_by_tools(by_role[Role.AGENT], by_role[Role.TOOL])
    reached = _hand_down(tops, adopted)
    if len(reached) < len(nodes):
        _cut_cycles(nodes, tops, set(reached), adopted)
    return Tree(nodes, tops, by_role)


def _names_an_embedding_model(span: Span) -> bool:
    """Libraries take every call of Bedrock's InvokeModel for a completion."""
    get = span.attributes.get
    return "embed" in (get("gen_ai.request.model") or get("llm.model_name") or "")


def _take_in_bypassing_spans(agent: Node) -> None:
    """A library that keeps track of its spans' parents by itself puts an agent's work beside our span for it."""
    parent = agent.parent
    if parent and parent.span.scope != names.SCOPE:
        beside = []
        for node in parent.children:
            if node.span.scope == parent.span.scope and contains(agent.span, node.span):
                node.parent = agent
                agent.children.append(node)
            else:
                beside.append(node)
        parent.children = beside


_OWNERS = (Role.MODEL, Role.TOOL, Role.AGENT)


def _hand_down(tops: list[Node], adopted: dict[Node, Node]) -> list[Node]:
    reached = list(tops)
    for node in reached:
        if parent := node.parent:
            node.owner = parent if parent.role in _OWNERS else parent.owner
            node.tool = parent if parent.role is Role.TOOL else parent.tool
            node.agent = parent.agent
        if node.role is Role.AGENT:
            node.agent = node.dialect.name(node.span) or node.agent
            node.tool = node.tool or adopted.get(node)
        elif node.agent is None and node.role is Role.WORKFLOW:
            node.agent = node.dialect.name(node.span)
        reached += node.children
    return reached


def _cut_cycles(nodes: list[Node], tops: list[Node], reached: set[Node], adopted: dict[Node, Node]) -> None:
    for node in nodes:
        if node not in reached and node.parent:
            node.parent.children.remove(node)
            node.parent = None
            tops.append(node)
            reached.update(_hand_down([node], adopted))


def _agents_run_by_tools(agents: list[Node], tools: list[Node]) -> dict[Node, Node]:
    """Some libraries record a sub-agent beside the tool call that ran it. It then fills nearly all of that call."""
    adopted = {}
    if len(agents) > 1:
        at = 0
        for agent in agents[1:]:
            span = agent.span
            while at < len(tools) and tools[at].span.start_ns < span.start_ns:
                at += 1
            for tool in tools[max(0, at - 8) : at]:
                around = tool.span
                filled = (span.end_ns - span.start_ns) >= 0.9 * (around.end_ns - around.start_ns)
                if span.end_ns <= around.end_ns and filled:
                    adopted[agent] = tool
    return adopted


def contains(outer: Span, inner: Span) -> bool:
    """In time, give or take the millisecond to which some libraries round."""
    return outer.start_ns - 10**6 <= inner.start_ns <= outer.end_ns and inner.end_ns <= outer.end_ns + 10**6


def overlap(one: Span, other: Span) -> bool:
    return one.start_ns < other.end_ns and other.start_ns < one.end_ns

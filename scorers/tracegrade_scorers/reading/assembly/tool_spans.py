"""Finds each execution of a tool once, however many spans report it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.reading.assembly.tree import Node, Tree, contains
from tracegrade_scorers.reading.dialects.base import Role, ToolReport

_LOOK_BACK = 32


@dataclass(slots=True, eq=False)
class Execution:
    nodes: list[Node]  # the first gives its position in the trace
    report: ToolReport

    @property
    def paused(self) -> bool:
        return True in [node.paused for node in self.nodes]

    def attribute(self, key: str) -> str | None:
        for node in self.nodes:
            if key in node.span.attributes:
                return node.span.attributes[key]
        return None

    def absorb(self, other: Execution) -> None:
        mine, theirs = self.report, other.report
        self.nodes += other.nodes
        mine.call_id = mine.call_id or theirs.call_id
        if not isinstance(mine.arguments, dict) and theirs.arguments is not None:
            mine.arguments = theirs.arguments
        if mine.result.text is None:
            mine.result.text = theirs.result.text
            mine.result.sign_checks = mine.result.sign_checks or theirs.result.sign_checks
        if mine.result.failed is None or theirs.result.failed:
            mine.result.failed = theirs.result.failed


def execution_of(node: Node) -> Execution:
    return Execution([node], node.dialect.tool(node.span))


def executions_in(tree: Tree) -> list[Execution]:
    """In order of their start."""
    nodes = tree.by_role[Role.TOOL]
    executions = [execution_of(node) for node in nodes]
    if len({node.library for node in nodes}) < 2 and not any(node.tool for node in nodes):
        return executions
    inside = _repeats_inside(executions)
    wrapped = {inner for inners in inside.values() for inner in inners}
    kept = []
    pending = [execution for execution in executions if execution not in wrapped]
    while pending:
        outer = pending.pop()
        inners = inside.pop(outer, [])
        if len(inners) == 1:
            outer.absorb(inners[0])
            inside[outer] = inside.pop(inners[0], [])
            pending.append(outer)
        elif inners:  # a wrapper around several attempts
            for inner in inners:
                inner.report.call_id = outer.report.call_id
            pending += inners
        else:
            kept.append(outer)
    return sorted(
        kept, key=lambda each: (each.nodes[0].span.start_ns, each.nodes[0].span.end_ns, each.nodes[0].span.span_id)
    )


def _repeats_inside(executions: list[Execution]) -> dict[Execution, list[Execution]]:
    """Spans of the same call within another: below it (an MCP server's), or beside it from a second library."""
    by_node = {execution.nodes[0]: execution for execution in executions}
    inside: dict[Execution, list[Execution]] = defaultdict(list)
    outer_of: dict[Execution, Execution] = {}
    by_extent = sorted(executions, key=lambda each: (each.nodes[0].span.start_ns, -each.nodes[0].span.end_ns))
    for execution in executions:
        owner = execution.nodes[0].owner
        if owner in by_node and _same_call(by_node[owner].report, execution.report):
            inside[by_node[owner]].append(execution)
            outer_of[execution] = by_node[owner]
    for index, execution in enumerate(by_extent):
        if execution in outer_of:
            continue
        beside = [
            outer
            for outer in by_extent[max(0, index - _LOOK_BACK) : index]
            if outer not in outer_of and _is_beside(outer, execution, inside.get(outer, []))
        ]
        if beside:
            outer = min(beside, key=lambda outer: outer in inside)
            inside[outer].append(execution)
            outer_of[execution] = outer
    return inside


def _is_beside(outer: Execution, inner: Execution, taken: list[Execution]) -> bool:
    around, within = outer.nodes[0], inner.nodes[0]
    return (
        around.library != within.library
        and contains(around.span, within.span)
        and _same_call(outer.report, inner.report)
        and all(each.nodes[0].failed for each in taken)  # only an attempt that failed is followed by another
    )


def _same_call(outer: ToolReport, inner: ToolReport) -> bool:
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id and same_tool(outer.name, inner.name)
    return same_tool(outer.name, inner.name) and not arguments_conflict(outer.arguments, inner.arguments)


def same_tool(asked: str, run: str) -> bool:
    """MCP clients put the server's name before a tool's, and a tool called "Send Refund" is offered as send_refund."""
    if asked == run or (asked.endswith(run) and asked[-len(run) - 1 :][:1] in "_-.:/"):
        return True
    return _letters(asked) == _letters(run) != ""


@lru_cache(maxsize=1024)
def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, caseless(name)))


def arguments_conflict(one: Any, other: Any) -> bool:
    """Whether two records give one argument different values. Defaults and coerced types are no conflict."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    return any(
        type(value) is type(other[key]) and not isinstance(value, dict | list) and value != other[key]
        for key, value in one.items()
        if key in other
    )

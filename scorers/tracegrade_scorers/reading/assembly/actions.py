"""Turns requests for tools into actions: their arguments, their outcome and their order."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import orjson

from tracegrade._shared import attribute_names as names
from tracegrade._shared.failure_signs import DEFAULT_SIGNS, Sign, checked, failure_in
from tracegrade._shared.messages import ToolResult
from tracegrade._shared.values import MAX_DEPTH, as_text, shallow
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.run import Action, ModelCall
from tracegrade_scorers.reading.assembly.model_calls import Exchange
from tracegrade_scorers.reading.assembly.requests import (
    ToolRequest,
    hosted_requests_in,
    requests_answered_in,
    requests_in,
)
from tracegrade_scorers.reading.assembly.tool_spans import Execution, executions_in
from tracegrade_scorers.reading.assembly.tree import Node, Tree, brief_error
from tracegrade_scorers.reading.assembly.writing_tools import seems_to_write

ANSWER_TOOLS = frozenset({"final_answer", "final_output", "final_result"})
_NO_RESULT = ToolResult(None)
_WHOLE_FLOAT = re.compile(r"(?<=\d)\.0(?=[,\]}])")


@dataclass(slots=True)
class Steps:
    ordered: list[ModelCall | Action]
    answer: str | None  # given through the framework's answer tool


def steps_in(tree: Tree, exchanges: list[Exchange], config: Config) -> Steps:
    """Each model call is followed by the actions that it asked for."""

    def failed(execution: Execution) -> bool:
        return execution.paused or _error(execution.report.name, execution, execution.report.result, config) is not None

    requests = hosted_requests_in(exchanges) + requests_in(tree, exchanges, executions_in(tree), failed)
    blocks: dict[object, tuple[int, list[ModelCall | Action]]] = {
        exchange: (exchange.call.start_ns, [exchange.call]) for exchange in exchanges
    }
    by_node: dict[Node | None, Action] = {}
    placed: list[tuple[ModelCall | Action, Node]] = [(exchange.call, exchange.node) for exchange in exchanges]
    answer = None
    for request in requests:
        # A paused call and the call that resumes it are one action.
        request.attempts = [each for each in request.attempts if not each.paused or each is request.attempts[-1]]
        for index, execution in enumerate(request.attempts or [None]):
            action = _action(request, execution, config)
            node = request.exchange.node if request.exchange else request.attempts[index].nodes[0]
            if _is_answer(action.tool, config) or (execution and execution.attribute(names.ANSWERS)):
                answer = _answer(action) if node.tool is None and action.ok is not False else answer
                continue
            action.reattempt = index > 0
            blocks.setdefault(request.exchange or request, (action.start_ns, []))[1].append(action)
            by_node.update(dict.fromkeys(execution.nodes if execution else (), action))
            placed.append((action, node))
    for step, node in placed:
        parent = by_node.get(node.tool)
        step.parent = parent if parent is not step else None
    ordered = [step for _, steps in sorted(blocks.values(), key=lambda block: block[0]) for step in steps]
    return Steps(ordered, answer)


def late_results(exchange: Exchange, config: Config) -> list[Action]:
    return [_action(request, None, config) for request in requests_answered_in(exchange)]


def _is_answer(tool: str, config: Config) -> bool:
    return tool in ANSWER_TOOLS or tool.startswith("final_result_") or config.facts_of(tool).structured_output


def _answer(action: Action) -> str | None:
    arguments = action.arguments
    if isinstance(arguments, dict) and arguments.keys() in ({"answer"}, {"response"}):
        arguments = next(iter(arguments.values()))
    return action.result if arguments is None else as_text(arguments)


def _action(request: ToolRequest, execution: Execution | None, config: Config) -> Action:
    ask, call = request.ask, request.exchange.call if request.exchange else None
    final = execution is None or execution is request.attempts[-1]
    result = _result(execution, request.shown if final else None)
    tool = ask.name if ask else execution.report.name if execution else ""
    arguments = execution.report.arguments if execution else None
    # What the model wrote has the arguments' names and nothing that the framework added.
    if ask and (ask.arguments or not isinstance(arguments, dict)) and ask.arguments is not None:
        arguments = ask.arguments
    arguments, key = _with_key(arguments)
    error = _error(tool, execution, result, config)
    facts = config.facts_of(tool)
    action = Action(tool, arguments, error is None, call.agent if call else None, result.text, error or None)
    if request.never_ran or (execution and execution.paused):
        action.ok = action.error = None
        action.awaits_approval = bool(execution and not execution.attribute(names.UNANSWERED))
    action.asked_by, action.hosted = call, bool(ask and ask.hosted)
    action.call_id = (ask and ask.id) or (execution.report.call_id if execution else None)
    action.arguments_key = (ask and ask.digest) or key
    action.result_key = result.digest or result.text
    action.repeatable, action.handover, action.side_effects = facts.repeatable, facts.handover, facts.side_effects
    if execution:
        _add_span_facts(action, execution)
    elif call:
        action.start_ns = action.end_ns = call.end_ns
    is_marked_harmless = "side_effects" in facts.model_fields_set
    action.writes = action.side_effects or (not (is_marked_harmless or action.steers) and seems_to_write(tool))
    return action


def _add_span_facts(action: Action, execution: Execution) -> None:
    node = execution.nodes[0]
    span = node.span
    attributes = span.attributes
    for other in execution.nodes[1:]:
        attributes = {**other.span.attributes, **attributes}
    get = attributes.get
    action.span_id, action.start_ns, action.end_ns = span.span_id, span.start_ns, span.end_ns
    action.agent = action.agent or node.agent or get("gen_ai.agent.name") or None
    action.arguments_key = get(names.ARGUMENTS_DIGEST) or action.arguments_key
    action.result_key = get(names.RESULT_DIGEST) or action.result_key
    action.repeatable |= get(names.REPEATABLE) == "true"
    action.steers = get(names.STEERS) == "true"
    action.handover |= get(names.HANDOVER) == "true"
    action.side_effects |= get(names.SIDE_EFFECTS) == "true"
    action.stubbed = get(names.STUBBED) == "true"


def _result(execution: Execution | None, shown: ToolResult | None) -> ToolResult:
    if execution is None:
        return shown or _NO_RESULT
    own = execution.report.result
    if shown is None or own.text is not None:
        return own
    if own.sign_checks:  # they stand for the text, so the outcome is the same as with it
        return replace(own, text=shown.text, digest=shown.digest)
    return ToolResult(shown.text, failed=shown.failed or own.failed, digest=shown.digest, sign_checks=shown.sign_checks)


def _with_key(arguments: Any) -> tuple[Any, str | None]:
    """The key is the same whatever the order of keys, and for 1 and 1.0."""
    if arguments is None:
        return None, None
    try:
        key = orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS).decode()
    except TypeError:
        return None, None
    if len(key) > 2 * MAX_DEPTH and not shallow(arguments):
        return key, key
    return arguments, _WHOLE_FLOAT.sub("", key) if ".0" in key else key


def _error(tool: str, execution: Execution | None, result: ToolResult, config: Config) -> str | None:
    """None if the call succeeded; else its cause, which is empty when none was recorded."""
    text = result.text or ""
    said_ok = result.failed is False
    for node in execution.nodes if execution else ():
        if node.failed:  # one library may give only the error's class, and another its message
            causes = [each.error or "" for each in execution.nodes if each.failed] if execution else []
            return max(causes, key=len) or brief_error(text)
        said_ok = said_ok or node.span.status == "Ok"
    if result.failed:
        return brief_error(text) or _unseen_cause(result)
    # The tool's own pattern holds whatever the span says.
    signs = config.facts_of(tool).signs + (() if said_ok else config.failure.signs)
    if (cause := failure_in(result, signs)) is not None:
        return brief_error(cause) or _unseen_cause(result)
    for sign in signs if result.sign_checks else ():
        # An earlier release had fewer default signs, which no config file can fix.
        if checked(result.sign_checks or "", sign.id) is None and sign not in DEFAULT_SIGNS:
            _warn_unchecked(sign)
    return None


def _unseen_cause(result: ToolResult) -> str:
    return "tool_error" if result.sign_checks else ""


@cache
def _warn_unchecked(sign: Sign) -> None:
    logging.getLogger("tracegrade").warning(
        "tracegrade: hidden, masked or cut tool results were not tested for the failure %s %r, because the agent did "
        "not know it. Give the agent the same config file, in its working folder or in TRACEGRADE_CONFIG",
        sign.kind,
        sign.text,
    )

"""Pairs what a model asked for with what then ran, and with the result that it was shown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import RequestedCall, ToolResult
from tracegrade_scorers.reading.assembly.model_calls import Exchange
from tracegrade_scorers.reading.assembly.tool_spans import Execution, arguments_conflict, execution_of, same_tool
from tracegrade_scorers.reading.assembly.tree import Node, Tree
from tracegrade_scorers.reading.dialects.base import Role

_LOOK_AHEAD = 25  # model calls of other agents that may come between a request and its result
_LOOK_BACK = 256
FailureTest = Callable[[Execution], bool]


@dataclass(slots=True, eq=False)
class ToolRequest:
    """One requested tool call. It has no `ask` if the model's reply was not recorded or the code made the call."""

    exchange: Exchange | None
    ask: RequestedCall | None
    attempts: list[Execution] = field(default_factory=list)
    shown: ToolResult | None = None
    never_ran: bool = False


def requests_in(
    tree: Tree, exchanges: list[Exchange], executions: list[Execution], failed: FailureTest
) -> list[ToolRequest]:
    asked = [
        [ToolRequest(exchange, ask) for ask in exchange.asks or _asks_in_history(exchanges, index)]
        for index, exchange in enumerate(exchanges)
    ]
    requests = [request for reply in asked for request in reply]
    unasked = _Pairing(exchanges, asked, failed).pair(executions)
    if all(request.attempts for request in requests):
        _find_shown_results(exchanges, asked)
        return unasked + requests
    _Pairing(exchanges, asked, failed).pair(_functions_named_as_tools(tree, requests), only_asked=True)
    _find_shown_results(exchanges, asked)
    last_calls = set({_place(exchange.node): exchange for exchange in exchanges}.values())
    for request in requests:
        request.never_ran = not (request.attempts or request.shown) and request.exchange in last_calls
    return unasked + requests


def hosted_requests_in(exchanges: list[Exchange]) -> list[ToolRequest]:
    """The calls that the provider made itself. A result, or the call that was approved, may be in a later reply."""
    requests: list[ToolRequest] = []
    for exchange in exchanges:
        for part in (part for message in exchange.outputs for part in message.hosted):
            waiting = next((one for one in requests if one.never_ran and one.ask and one.ask.id == part.id), None)
            if isinstance(part, ToolResult):
                if waiting:
                    waiting.shown, waiting.never_ran = part, False
            elif not (waiting and part.id):
                requests.append(ToolRequest(exchange, part, never_ran=True))
    return requests


def requests_answered_in(exchange: Exchange) -> list[ToolRequest]:
    """The calls whose results end this call's history, although the reply that asked for them is in another trace."""
    asks = next((message.calls for message in reversed(exchange.inputs) if message.calls), [])
    requests = [ToolRequest(None, ask) for ask in asks]
    _take_results(requests, exchange)
    return [request for request in requests if request.shown]


def _place(node: Node) -> tuple[str | None, Node | None]:
    return node.agent, node.tool


def _asks_in_history(exchanges: list[Exchange], index: int) -> list[RequestedCall]:
    """A reply that was not recorded may still appear at the end of the next call's history."""
    exchange = exchanges[index]
    if exchange.outputs or not exchange.call.ok:
        return []
    # Not a call that a tool makes, nor the next one after the tool in which this one was made.
    later = exchanges[index + 1 : index + 1 + _LOOK_AHEAD]
    history = next((each.inputs for each in later if each.node.tool is exchange.node.tool), [])
    if not (history and history[-1].results) or len(history) <= len(exchange.inputs):
        return []
    return next((message.calls for message in reversed(history[len(exchange.inputs) :]) if message.calls), [])


class _Pairing:
    def __init__(self, exchanges: list[Exchange], asked: list[list[ToolRequest]], failed: FailureTest) -> None:
        self._upcoming = list(zip(exchanges, asked, strict=True))[::-1]
        self._failed = failed
        self._open: list[ToolRequest] = []
        self._latest_call: dict[tuple[str | None, Node | None], Exchange] = {}
        self._latest_in_tool: dict[Node | None, Exchange] = {}
        self._latest_request: dict[tuple[str, Node | None], tuple[ToolRequest, Exchange | None]] = {}

    def pair(self, executions: list[Execution], only_asked: bool = False) -> list[ToolRequest]:
        """Gives each execution to a request, and returns the requests made up for those that nothing asked for."""
        unasked = []
        for execution in executions:
            node = execution.nodes[0]
            self._advance(node.span.start_ns)
            latest = self._latest_call.get(_place(node)) or self._latest_in_tool.get(node.tool)
            key = execution.report.name, node.tool
            request = self._take_open(execution, latest) or self._tried_again(key, execution, latest)
            if request is None:
                if only_asked:
                    continue
                unasked.append(request := ToolRequest(latest if _may_have_asked(latest, execution) else None, None))
            request.attempts.append(execution)
            self._latest_request[key] = request, latest
        return unasked

    def _advance(self, now: int) -> None:
        while self._upcoming and self._upcoming[-1][0].call.start_ns <= now:
            exchange, requests = self._upcoming.pop()
            node = exchange.node
            self._latest_call[_place(node)] = self._latest_in_tool[node.tool] = exchange
            self._open[:0] = [request for request in requests if not request.attempts]
            del self._open[max(_LOOK_BACK, len(requests)) :]

    def _take_open(self, execution: Execution, latest: Exchange | None) -> ToolRequest | None:
        """By call id, else by name: the latest reply first, and in it a call with the same arguments."""
        report = execution.report
        best, best_rank = None, (False, False, False, False)
        for request in self._open:
            ask = request.ask
            assert ask is not None
            same_id = ask.id is not None and ask.id == report.call_id
            if same_tool(ask.name, report.name) or same_id:
                conflict = arguments_conflict(ask.arguments, report.arguments)
                if (
                    not same_id
                    and conflict
                    and self._tried_again((report.name, execution.nodes[0].tool), execution, latest)
                ):
                    continue
                rank = (True, same_id and ask.name == report.name, request.exchange is latest, not conflict)
                if rank > best_rank:
                    best, best_rank = request, rank
                    if all(rank):
                        break
        if best:
            self._open.remove(best)
        return best

    def _tried_again(
        self, key: tuple[str, Node | None], execution: Execution, latest: Exchange | None
    ) -> ToolRequest | None:
        """The request whose last attempt failed or paused, if this is the code's own next attempt at it."""
        request, call_then = self._latest_request.get(key, (None, None))
        if request is None or call_then is not latest:
            return None
        before, now = request.attempts[-1], execution.report
        if before.nodes[0].span.end_ns > execution.nodes[0].span.start_ns + 10**6 or not self._failed(before):
            return None
        if before.report.call_id and now.call_id:
            return request if before.report.call_id == now.call_id else None
        return None if request.exchange and _differ(before, execution) else request


def _differ(one: Execution, other: Execution) -> bool:
    digests = one.attribute(names.ARGUMENTS_DIGEST), other.attribute(names.ARGUMENTS_DIGEST)
    return digests[0] != digests[1] or one.report.arguments != other.report.arguments


def _may_have_asked(exchange: Exchange | None, execution: Execution) -> bool:
    """True if its reply was not recorded, or names the tool in prose or code, as a ReAct or code agent's does."""
    if exchange is None or not exchange.call.ok or exchange.asks:
        return False
    return not exchange.text or execution.report.name in exchange.text


def _functions_named_as_tools(tree: Tree, requests: list[ToolRequest]) -> list[Execution]:
    """Spans with no role, such as a decorated function's, that carry the name of a tool that was asked for."""
    wanted = {request.ask.name for request in requests if request.ask and not request.attempts}
    executions = []
    found: set[Node] = set()
    for node in tree.nodes:
        if node.role in (Role.OTHER, Role.WORKFLOW) and node.parent not in found:
            name = (node.dialect.name(node.span) or "").rpartition(".")[2].rpartition(" ")[2]
            if name in wanted:
                found.add(node)
                executions.append(execution := execution_of(node))
                execution.report.name = name
    return executions


def _find_shown_results(exchanges: list[Exchange], asked: list[list[ToolRequest]]) -> None:
    """A result is in a later call's input, among all those that the history repeats."""
    for index, reply in enumerate(asked):
        for later in exchanges[index + 1 : index + 1 + _LOOK_AHEAD] if any(map(_lacks_outcome, reply)) else ():
            _take_results(reply, later)
            if any(request.shown for request in reply):
                break


def _lacks_outcome(request: ToolRequest) -> bool:
    if not request.attempts:
        return True
    last = request.attempts[-1]
    return last.report.result.text is None and not last.nodes[0].failed


def _take_results(reply: list[ToolRequest], later: Exchange) -> None:
    """From the end of the history backwards, because ids may be reused or absent."""
    by_id: dict[str | None, list[ToolResult]] = defaultdict(list)
    newest: list[ToolResult] = []
    for message in later.inputs:
        if message.calls:
            newest = []
        newest += message.results
        for result in message.results:
            by_id[result.id].append(result)
    for request in reversed(reply):
        ask = request.ask
        assert ask is not None
        if ask.id and by_id.get(ask.id):
            request.shown = by_id[ask.id].pop()
        else:
            fitting = [each for each in newest if each.name in (None, ask.name) and not (each.id and ask.id)]
            if fitting:
                request.shown = fitting[-1]
                newest = [each for each in newest if each is not request.shown]

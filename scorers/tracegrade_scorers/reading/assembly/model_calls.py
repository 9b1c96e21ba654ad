"""Finds each model call once, however many spans report it."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field, replace

from tracegrade._shared import attribute_names as names
from tracegrade._shared.hosted_tools import billed_hosted_calls
from tracegrade._shared.messages import Message, RequestedCall
from tracegrade._shared.usage import Usage
from tracegrade._shared.usage_attributes import best_usage
from tracegrade._shared.values import as_count, as_text, first
from tracegrade_scorers.model.run import ModelCall
from tracegrade_scorers.reading.assembly.running_totals import calls_behind, has_running_totals, own_reports, shares_of
from tracegrade_scorers.reading.assembly.tree import Node, Tree, contains, overlap
from tracegrade_scorers.reading.dialects.base import ModelReport, Role

_LOOK_BACK = 32  # how many concurrent calls can still be matched with their duplicates
_CHARS_PER_TOKEN = 4


@dataclass(slots=True, eq=False)
class Exchange:
    """One request to a model and its reply, with every span that reports it."""

    nodes: list[Node]
    report: ModelReport
    _inputs: list[Message] | None = None
    _outputs: list[Message] | None = None
    call: ModelCall = field(init=False)

    @property
    def node(self) -> Node:
        """The report that knows most about its place. Another library's may hang directly off the root."""
        if len(self.nodes) == 1:
            return self.nodes[0]
        return min(self.nodes, key=_doubt_about_place)

    @property
    def inputs(self) -> list[Message]:
        """Read only on demand: the history is most of a trace's bytes."""
        if self._inputs is None:
            self._inputs = fullest([node.dialect.inputs(node.span) for node in self.nodes])
        return self._inputs

    @property
    def outputs(self) -> list[Message]:
        if self._outputs is None:
            self._outputs = fullest([node.dialect.outputs(node.span) for node in self.nodes])
        return self._outputs

    @property
    def asks(self) -> list[RequestedCall]:
        outputs = self.outputs
        return outputs[0].calls if len(outputs) == 1 else [call for message in outputs for call in message.calls]

    @property
    def text(self) -> str:
        return "\n".join([message.text for message in self.outputs if message.text])

    @property
    def reply(self) -> object:
        """What every library's record of the reply has in common."""
        return [(call.name, call.arguments) for call in self.asks] or self.text.strip()

    @property
    def reply_digest(self) -> int | None:
        said = " ".join([call.name for call in self.asks]) or self.text.strip()
        return zlib.crc32(said.encode(errors="replace")) if said else None

    def absorb(self, other: Exchange) -> None:
        mine, theirs = self.report, other.report
        self.nodes += other.nodes
        self._inputs = self._outputs = None
        first_hand = [
            report.usage for report in (mine, theirs) if report.first_hand and report.usage.output is not None
        ]
        self.report = ModelReport(
            best_usage(first_hand or [mine.usage, theirs.usage]),
            mine.model or theirs.model,
            max(mine.response_model or "", theirs.response_model or "", key=len) or None,
            mine.provider or theirs.provider,
            mine.response_id or theirs.response_id,
            *((mine.cost, mine.output_cost) if mine.cost else (theirs.cost, theirs.output_cost)),
            theirs.billed if mine.billed is None else mine.billed,
            mine.address or theirs.address,
            first_hand=bool(first_hand),
        )


def _doubt_about_place(node: Node) -> tuple[bool, bool, bool, int]:
    """Our own spans name every sub-agent, where another library's beside them may show one as a mere step."""
    return node.tool is None, node.agent is None, node.span.scope != names.SCOPE, node.span.start_ns


def fullest(readings: list[list[Message]]) -> list[Message]:
    return readings[0] if len(readings) == 1 else max(readings, key=_detail)


def _detail(messages: list[Message]) -> tuple[int, ...]:
    calls = [call for message in messages for call in message.calls]
    results = [result for message in messages for result in message.results]
    return (
        len(calls) + len(results),
        sum(result.failed is True for result in results),
        sum(call.arguments is not None for call in calls) + sum(result.text is not None for result in results),
        sum(call.id is not None for call in calls),
        sum(bool(message.text) for message in messages),
    )


def exchanges_in(tree: Tree) -> list[Exchange]:
    """In order of their start."""
    exchanges = [Exchange([node], node.dialect.model(node.span)) for node in tree.by_role[Role.MODEL]]
    if any(node.owner and node.owner.role is Role.MODEL for node in tree.by_role[Role.MODEL]):
        exchanges = _without_wrappers(exchanges)
    exchanges = _without_doubles(exchanges)
    exchanges = _with_agent_totals(exchanges, tree)
    for exchange in exchanges:
        exchange.call = model_call(exchange)
    exchanges.sort(key=lambda exchange: exchange.call.start_ns)
    return exchanges


def _without_wrappers(exchanges: list[Exchange]) -> list[Exchange]:
    """A model span around one call reports that call again; around several, it is their total."""
    below: dict[Node, list[Exchange]] = defaultdict(list)
    calls = []
    for exchange in sorted(exchanges, key=_nesting, reverse=True):
        node = exchange.nodes[0]
        inner = _without_doubles(sorted(below.pop(node, []), key=lambda inner: inner.nodes[0].span.start_ns))
        answered = [call for call in inner if not _failed(call)] or inner[-1:]
        if not inner or (len(answered) == 1 and _is_another_call(exchange.report, answered[0].report)):
            inner.append(exchange)
        elif len(answered) == 1:
            if len(inner) > 1 and answered[0].report.usage.input is not None:
                exchange.report.usage = Usage()  # it may include what the failed attempts were billed
            answered[0].absorb(exchange)
        if node.owner and node.owner.role is Role.MODEL:
            below[node.owner] += inner
        else:
            calls += inner
    return sorted(calls, key=lambda call: call.nodes[0].span.start_ns)


def _nesting(exchange: Exchange) -> int:
    depth, node = 0, exchange.nodes[0].owner
    while node and node.role is Role.MODEL and depth < 100:
        depth, node = depth + 1, node.owner
    return depth


def _is_another_call(one: ModelReport, other: ModelReport) -> bool:
    ids = one.response_id, other.response_id
    return all(ids) and ids[0] != ids[1] and _counts_differ(one.usage, other.usage)


def _counts_differ(one: Usage, other: Usage) -> bool:
    if one.output is not None and other.output is not None and one.output != other.output:
        return True
    if one.input is None or other.input is None:
        return False
    # A library that records no cache counts may also have left them out of the input.
    larger = one if one.input > other.input else other
    return abs(one.input - other.input) not in (0, (larger.cached or 0) + (larger.cache_write or 0))


def _without_doubles(exchanges: list[Exchange]) -> list[Exchange]:
    ids = [exchange.report.response_id for exchange in exchanges if exchange.report.response_id]
    libraries = {node.library for exchange in exchanges for node in exchange.nodes}
    if len(set(ids)) == len(ids) and len(libraries) < 2 and not any(each.report.sequel for each in exchanges):
        return exchanges
    calls: list[Exchange] = []
    for exchange in exchanges:
        recent = calls[: -_LOOK_BACK - 1 : -1]
        strength, same = max(((_sameness(call, exchange, call is calls[-1]), call) for call in recent),
                             key=lambda pair: pair[0], default=(0, exchange))  # fmt: skip
        if strength:
            same.absorb(exchange)
        else:
            calls.append(exchange)
    return calls


def _sameness(earlier: Exchange, later: Exchange, adjacent: bool) -> int:
    """How strongly two spans side by side look like reports of one call; 0 if they do not."""
    one, other = earlier.report, later.report
    spans = earlier.nodes[0].span, later.nodes[0].span
    at_once = overlap(*spans) or spans[0].start_ns == spans[1].start_ns
    same_library = not {node.library for node in earlier.nodes}.isdisjoint(node.library for node in later.nodes)
    same_id = one.response_id is not None and one.response_id == other.response_id
    if other.sequel:
        request = earlier.node
        unanswered = request.parent is later.nodes[0].parent and not earlier.outputs and not _failed(earlier)
        return 4 if same_id else int(same_library and unanswered)
    if same_id and at_once and not same_library:
        return 4
    if _counts_differ(one.usage, other.usage) or not (at_once or adjacent):
        return 0
    if same_library:
        return 4 if same_id and at_once else 0
    if same_id:
        return 4
    replies = earlier.reply, later.reply
    inside = contains(*spans) or contains(*reversed(spans))
    counted = one.usage.input is not None and other.usage.input is not None
    if all(replies):
        ids_differ = one.response_id and other.response_id
        return 3 if replies[0] == replies[1] and (inside or not ids_differ) else 2 * (inside and counted)
    return (2 if counted else int(_same_model(one, other))) if inside else 0


def _same_model(one: ModelReport, other: ModelReport) -> bool:
    mine, theirs = (str(report.model or report.response_model).rpartition("/")[2] for report in (one, other))
    return mine.startswith(theirs) or theirs.startswith(mine)


def _with_agent_totals(exchanges: list[Exchange], tree: Tree) -> list[Exchange]:
    """An agent span's usage counts only where no model call lies below it, nor beside it by another library."""
    above: set[Node] = set()

    def mark(node: Node | None) -> None:
        while node and node not in above:
            above.add(node)
            node = node.parent

    for node in tree.by_role[Role.MODEL]:
        mark(node)
    running = own_reports([agent for agent in tree.by_role[Role.AGENT] if has_running_totals(agent)])
    _share_among_uncounted(exchanges, running)
    totals = {}
    for agent in tree.by_role[Role.AGENT] + tree.by_role[Role.WORKFLOW]:
        if agent not in above and (report := running.get(agent) or agent.dialect.model(agent.span)).usage.input:
            totals[agent] = report
    if not totals:
        return exchanges
    for agent in totals:
        if not (agent in running and agent.owner in running):  # an agent's count leaves out those it delegates to
            mark(agent.parent)
    starts = [exchange.nodes[0].span.start_ns for exchange in exchanges]
    unreported = {}
    for agent, report in totals.items():
        during = exchanges[bisect_left(starts, agent.span.start_ns) : bisect_left(starts, agent.span.end_ns)]
        its_own = any(exchange.node.agent in (None, agent.agent) for exchange in during)
        same_tokens = sum(exchange.report.usage.input or 0 for exchange in during) == report.usage.input
        if agent not in above and not its_own and not same_tokens:
            unreported[agent] = report
    calls = calls_behind(unreported) if running and not exchanges else {}
    for agent, report in unreported.items():
        count = calls.get(agent, 1)
        for usage in shares_of(report.usage, count) if count > 1 else [report.usage]:
            share = replace(report, usage=usage, cost=report.cost and report.cost / count)
            exchanges.append(Exchange([agent], share, _outputs=[]))
    return exchanges


def _share_among_uncounted(exchanges: list[Exchange], reports: dict[Node, ModelReport]) -> None:
    """CrewAI's model spans have no counts of their own."""
    below: dict[Node | None, list[Exchange]] = defaultdict(list)
    for exchange in exchanges if reports else ():
        if not _failed(exchange):
            below[exchange.nodes[0].owner].append(exchange)
    for agent, report in reports.items():
        own = below[agent]
        if own and report.usage.input and all(exchange.report.usage.input is None for exchange in own):
            for exchange, usage in zip(own, shares_of(report.usage, len(own)), strict=True):
                exchange.report.usage = usage


def _failed(exchange: Exchange) -> bool:
    """A wrapper also fails for what happens after the reply, such as a tool that raises inside it."""
    nodes = exchange.nodes
    if len(nodes) == 1:
        return nodes[0].failed
    return all(node.failed for node in nodes) or (exchange.report.usage.output is None and any(n.failed for n in nodes))


def model_call(exchange: Exchange) -> ModelCall:
    node, report = exchange.node, exchange.report
    span = node.span
    call = ModelCall(
        span.span_id,
        node.agent or span.attributes.get("gen_ai.agent.name") or None,
        span.start_ns,
        span.end_ns,
        report.model,
        report.response_model,
        report.provider,
        report.response_id,
        report.usage,
        report.cost,
        report.output_cost,
        http_retries=_http_retries(node),
        address=report.address,
        billed=report.billed,
    )
    if report.usage.hosted_calls is None and any(message.hosted for message in exchange.outputs):
        hosted = [part for message in exchange.outputs for part in message.hosted if isinstance(part, RequestedCall)]
        calls = [(part.id, part.name, part.arguments) for part in hosted]
        call.usage.hosted_calls = billed_hosted_calls(calls, call.usage.whole)
    if len(exchange.nodes) > 1:
        call.http_retries = max(map(_http_retries, exchange.nodes))
        spans = [node.span for node in exchange.nodes]
        first_end = min(span.end_ns for span in spans)
        # A wrapper starts before the failed attempts within it, and a stream's continuation after its request ends.
        call.start_ns = max(span.start_ns for span in spans if span.start_ns <= first_end)
        call.end_ns = max(span.end_ns for span in spans if span.start_ns >= call.start_ns)
    if _failed(exchange):
        call.ok, call.error = False, next((node.error for node in exchange.nodes if node.failed), None)
    elif report.usage.input is None and exchange.inputs:
        call.estimated_usage = Usage(_rough_tokens(exchange.inputs), _rough_tokens(exchange.outputs))
    return call


def _rough_tokens(messages: list[Message]) -> int:
    texts = [message.text for message in messages]
    texts += [call.name + as_text(call.arguments) for message in messages for call in message.calls]
    texts += [result.text or "" for message in messages for result in message.results]
    return sum(map(len, texts)) // _CHARS_PER_TOKEN


def _http_retries(node: Node) -> int:
    """HTTP attempts after a failed one, as the span counts them or as its children show them."""
    get = node.span.attributes.get
    stated = get(names.HIDDEN_RETRIES) or get("http.request.resend_count")
    if not (stated or node.children):
        return 0
    seen = 0
    last_failed: dict[str | None, bool] = {}
    for child in filter(is_http_request, node.children):
        address = first(child.span.attributes, "url.full", "http.url")
        seen += last_failed.get(address, False)
        last_failed[address] = child.failed or (http_status(child) or 0) >= 400
    return max(seen, min(as_count(stated) or 0, 1000)) if stated else seen


def is_http_request(node: Node) -> bool:
    return node.role is Role.OTHER and bool(first(node.span.attributes, "http.request.method", "http.method"))


def http_status(node: Node) -> int | None:
    return as_count(first(node.span.attributes, "http.response.status_code", "http.status_code"))

"""From a trace to a run."""

from array import array
from collections.abc import Iterable, Iterator

from tracegrade._shared import attribute_names as names
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Action, ModelCall, Run, Step, UserMessage
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.actions import late_results, steps_in
from tracegrade_scorers.reading.assembly.identity import identify, tenants_of
from tracegrade_scorers.reading.assembly.model_calls import Exchange, exchanges_in
from tracegrade_scorers.reading.assembly.replies import add_reply, has_history_elsewhere, history_of
from tracegrade_scorers.reading.assembly.roots import roots_among
from tracegrade_scorers.reading.assembly.side_calls import side_calls_in
from tracegrade_scorers.reading.assembly.tree import Node, Tree, build_tree
from tracegrade_scorers.reading.assembly.unprompted_ids import add_unprompted_ids
from tracegrade_scorers.reading.dialects.base import Role
from tracegrade_scorers.reading.labels import label_from, label_score
from tracegrade_scorers.reading.outside_scores import outside_score_from

_STEP_ROLES = (Role.MODEL, Role.TOOL)


def read_run(trace: Trace, config: Config) -> Run | None:
    """None for a trace with no model call and no tool call of its own."""
    tree = build_tree(trace)
    try:
        return _run_in(tree, trace, config)
    finally:
        for node in tree.nodes:  # or the spans would stay until the cycle collector comes
            node.children.clear()


def _run_in(tree: Tree, trace: Trace, config: Config) -> Run | None:
    exchanges = exchanges_in(tree)
    steps = steps_in(tree, exchanges, config)
    side_calls = side_calls_in(tree)
    if not (steps.ordered or any(call.unread_address is not None for call in side_calls)):
        return None
    main = [exchange for exchange in exchanges if exchange.call.parent is None] or exchanges
    ends = [exchange.node for exchange in main] or tree.by_role[Role.TOOL] or tree.by_role[Role.SIDE_CALL]
    opening, closing = _enclosing(ends[0], tree), _enclosing(ends[-1], tree)
    run = Run(tree.nodes[0].span.trace_id, [], span_count=len(tree.nodes), side_calls=side_calls)
    run.only_model_calls = all(node.role is Role.MODEL for node in tree.tops) and not tree.by_role[Role.TOOL]
    if run.only_model_calls and all(names.RECORDED_ELSEWHERE in top.span.attributes for top in tree.tops):
        return None
    for exchange in exchanges:
        add_reply(exchange)
        if run.only_model_calls or exchange.call.response_id is None:
            exchange.call.reply_digest = exchange.reply_digest
    run.agent = next((node.agent for node in opening if node.role is Role.AGENT), None)
    run.agent = run.agent or next(iter(steps.ordered or side_calls)).agent
    run.input = _request(opening, main)
    run.output = _answer(closing, steps.answer, main)
    run.steps = _with_user_messages(run, steps.ordered, main)
    if main:
        run.history = history_of(main[0])
        run.history_elsewhere = has_history_elsewhere([node.span for node in main[0].nodes], main[0].inputs)
        add_unprompted_ids(run, exchanges, steps.answer is not None)
    if main and main[0].inputs and main[0].inputs[-1].results:
        resumed_here = {action.tool for action in run.actions if action.asked_by is None}
        run.late_results = [late for late in late_results(main[0], config) if late.tool not in resumed_here]
    leading = [node.span for node in opening] or [ends[0].span]
    if names.METADATA_PREFIX in "".join(ends[0].span.attributes):
        leading.append(ends[0].span)  # `context(...)` was entered below the root
    identify(run, leading, [node.span for node in tree.nodes])
    _add_mixing(run, tree, trace)
    run.label = label_from(leading[0].attributes)
    _add_outcome(run, tree)
    _add_events(run, tree, trace)
    return run


def read_runs(traces: Iterable[Trace], config: Config) -> Iterator[Run]:
    """Runs with only model calls come last: only then is it known whether another trace reports the same call."""
    reported = array("q")
    possible_duplicates = []
    for trace in traces:
        if run := read_run(trace, config):
            if run.only_model_calls:
                possible_duplicates.append(run)
            else:
                reported.extend(map(hash, run.call_keys + run.reply_keys))
                yield run
    taken = {hash(key) for run in possible_duplicates for key in run.call_keys + run.reply_keys}.intersection(reported)
    kept = []
    for run in sorted(possible_duplicates, key=lambda run: run.trace_id):
        if taken.isdisjoint(map(hash, run.call_keys + run.reply_keys)):
            kept.append(run)
        taken.update(map(hash, run.call_keys))
    yield from sorted(kept, key=lambda run: run.start_ns)


def _enclosing(step: Node, tree: Tree) -> list[Node]:
    """The spans above a step that may describe the whole run, outermost first."""
    above = []
    node = step.parent
    while node:
        above.append(node)
        node = node.parent
    if not above:  # its parent is missing
        return [top for top in tree.tops if top.role is Role.AGENT][:1]
    workflow = next((node for node in reversed(above) if node.role is Role.WORKFLOW), None)
    agents = [node for node in above if node.role is Role.AGENT]
    if agents and workflow and above.index(workflow) < above.index(agents[-1]):
        workflow = None  # a step of the agent
    return [node for node in reversed(above) if node.parent is None or node is workflow or node.role is Role.AGENT]


def _request(enclosing: list[Node], exchanges: list[Exchange]) -> str | None:
    for node in enclosing:
        if node.role not in _STEP_ROLES and (text := node.dialect.request(node.span)):
            return text.strip()
    history = exchanges[0].inputs if exchanges else []
    return next(
        (message.text.strip() for message in reversed(history) if message.role == "user" and message.text), None
    )


def _answer(enclosing: list[Node], through_tool: str | None, exchanges: list[Exchange]) -> str | None:
    for node in enclosing:
        if node.role not in _STEP_ROLES and (text := node.dialect.answer(node.span)):
            return text.strip()
    last_words = exchanges[-1].text.strip() if exchanges and not exchanges[-1].asks else None
    return last_words or through_tool


def _with_user_messages(run: Run, steps: list[ModelCall | Action], main: list[Exchange]) -> list[Step]:
    """A trace may hold several turns. Frameworks also pass tool results as the user's words, so only a message that
    follows an answer is taken for one."""
    exchange_of = {exchange.call: exchange for exchange in main}
    continues_a_turn = run.only_model_calls and bool(main[0].inputs and main[0].inputs[-1].results)
    merged: list[Step] = [] if continues_a_turn else [UserMessage(run.input or "")]
    previous: ModelCall | Action | None = None
    for step in steps:
        if previous and type(step) is ModelCall and (exchange := exchange_of.get(step)):
            said = exchange.node.span.attributes.get(names.INPUT)
            is_stated = said is not None
            if said is None and type(previous) is ModelCall and previous.ok and previous.agent == step.agent:
                history = exchange.inputs[-2:]
                if [message.role for message in history] == ["assistant", "user"]:
                    said = history[1].text
            if said:
                may_be_scripted = not is_stated and step.agent is not None
                merged.append(UserMessage(said, may_be_scripted))
        merged.append(step)
        if step.parent is None:
            previous = step
    return merged


def _add_mixing(run: Run, tree: Tree, trace: Trace) -> None:
    if run.tenant:
        named = [tenants_of(span.attributes, span.resource) for span in trace.spans]
        named += [tenants_of(log.attributes, log.resource) for log in trace.logs]
        run.several_tenants = len({run.tenant}.union(*named)) > 1
    elsewhere = [node for node in tree.nodes if node.span.resource.get("service.name", "") != (run.service or "")]
    run.several_services = any(node.role is not Role.OTHER for node in elsewhere)


def _add_outcome(run: Run, tree: Tree) -> None:
    root_ids = {span.span_id for span in roots_among([top.span for top in tree.tops])}
    roots = [top for top in tree.tops if top.span.span_id in root_ids]
    run.complete = len(roots) == len(tree.tops)
    if not roots and len(tree.tops) == 1 and tree.tops[0].role not in _STEP_ROLES:
        roots = tree.tops  # all that the agent did is here; only its caller is missing
    failed = next((root for root in roots if root.failed), None)
    run.ok = failed is None if roots else None
    run.error = failed.error if failed else None
    run.error_texts = [text for node in tree.nodes if node.failed for text in node.error_texts]
    extent = [node.span for node in roots or tree.nodes]
    start = min(span.start_ns for span in extent)
    if start >= EARLIEST_REAL_NS:
        # A missing end, or one before the start, reads as the start.
        run.start_ns, run.duration_ms = start, (max(span.end_ns for span in extent) - start) / 1e6 or None


def _add_events(run: Run, tree: Tree, trace: Trace) -> None:
    results = []
    for node in tree.nodes:
        span = node.span
        if span.attributes.get(names.REPLAY) == "true" or names.REPLAY_TRACE_STATE in span.trace_state:
            run.replay = True
        for event in span.events:
            if event.name == names.HUMAN_INTERVENTION_EVENT:
                run.interventions.append(event.attributes.get("reason", ""))
            elif event.name == names.LIMIT_EVENT:
                run.limit_reached = True
            elif event.name == names.EVALUATION_EVENT:
                results.append(outside_score_from(event.attributes, run.trace_id, event.time_ns, "trace"))
    results += [
        outside_score_from(log.attributes, run.trace_id, log.time_ns, "log")
        for log in trace.logs
        if log.event_name == names.EVALUATION_EVENT
    ]
    if run.label and not results:
        results.append(label_score(run.label, run.trace_id, run.start_ns))
    if results:
        in_order = sorted(filter(None, results), key=lambda given: (given.given_ns, repr(given)))
        run.outside_scores = list({given.name: given for given in in_order}.values())

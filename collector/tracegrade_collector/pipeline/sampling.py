"""Which traces are scored, and with what weight."""

from collections.abc import Sequence

from tracegrade_collector.store.context import Context
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.links import LinkKind, TraceLink, add_links, find_links, link_key
from tracegrade_collector.store.spans.rows import Outline, outlines, sampling_draws


def is_sampling(context: Context) -> bool:
    return min(context.settings.sample, *context.config.collector.sampling.services.values(), 1) < 1


def sample(context: Context, arrived: Sequence[Arrived]) -> tuple[dict[str, float], set[str]]:
    """Each trace's weight, 0 if it is left out; and all turns of the conversations that are kept for certain.

    One failed or runaway turn keeps its whole conversation. The chance of that is 1, so those turns weigh 1.
    """
    rules = context.config.collector.sampling
    outlined = outlines(context.database, arrived)

    def certain(outline: Outline) -> bool:
        return outline.failed or outline.spans >= rules.runaway_spans

    links = []
    for trace in arrived:
        if (outline := outlined.get(trace.trace_id)) and outline.session:
            kind: LinkKind = "kept_turn" if certain(outline) else "sampled_turn"
            links.append(TraceLink(kind, link_key(outline.session), trace.trace_id, trace.stamps[0]))
    add_links(context.database, links)
    kept = find_links(context.database, ["kept_turn"], {link.key for link in links}, each=1)
    siblings = find_links(context.database, ["sampled_turn"], {link.key for link in links if link.kind == "kept_turn"})

    draws = sampling_draws(context.database, {outline.session or trace_id for trace_id, outline in outlined.items()})
    weights = {}
    for trace_id, outline in outlined.items():
        rate = rules.services.get(outline.service, context.settings.sample)
        if certain(outline) or (outline.session and link_key(outline.session) in kept):
            rate = 1
        weights[trace_id] = 1 / rate if draws[outline.session or trace_id] < rate else 0
    return weights, {link.trace_id for turns in siblings.values() for link in turns}

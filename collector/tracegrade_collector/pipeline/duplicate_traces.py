"""Finds traces that only repeat another trace's model call (see `Run.call_keys`), whichever arrives first."""

from collections.abc import Mapping

from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.spans.links import LinkKind, TraceLink, call_key, find_links, link_key
from tracegrade_scorers.model.run import Run


def call_links(run: Run, first_arrived: int) -> list[TraceLink]:
    call: LinkKind = "lone_call" if run.only_model_calls else "call"
    reply: LinkKind = "lone_reply" if run.only_model_calls else "call"
    links = [TraceLink(call, call_key(key), run.trace_id, first_arrived) for key in run.call_keys]
    return links + [TraceLink(reply, link_key(key), run.trace_id, first_arrived) for key in run.reply_keys]


def find_duplicates(database: Database, links: list[TraceLink], is_lone: Mapping[str, bool]) -> set[str]:
    """The duplicates among all traces that share a call with these links, which must be stored already.

    `is_lone` says of the traces that were just read whether they have only model calls.
    """
    lone = find_links(database, ["lone_call", "lone_reply"], {link.key for link in links})
    whole = find_links(database, ["call"], lone.keys(), each=2)
    duplicates = set()
    for key, holders in lone.items():
        owners = {link.trace_id for link in whole.get(key, ())}
        lowest = min(link.trace_id for link in holders)
        for kind, trace_id in ((link.kind, link.trace_id) for link in holders):
            # A trace that had only model calls until more of its spans came has both kinds of link.
            still_lone = is_lone.get(trace_id, trace_id not in owners)
            if still_lone and (owners - {trace_id} or (kind == "lone_call" and trace_id != lowest)):
                duplicates.add(trace_id)
    return duplicates

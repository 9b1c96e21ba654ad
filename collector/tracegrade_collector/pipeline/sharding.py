"""One shard's part in scoring with others. Traces are divided by their id, and conversations by their session."""

from collections.abc import Collection, Mapping, Sequence

from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.rows import Stored
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_collector.store.state.shard_transfers import Handover, hand_over, route_of


def pass_on(context: Context, sessions: Mapping[str, str | None], forced: bool = False) -> set[str]:
    """Hands over the traces whose session another shard owns, and returns them."""
    routes = {trace_id: route_of(trace_id, session) for trace_id, session in sessions.items() if session}
    others = [Handover(id, route, forced) for id, route in routes.items() if not context.settings.shard.owns(route)]
    hand_over(context.database, others, context.clock)
    return {handover.trace_id for handover in others}


def pass_on_unread(context: Context, arrived: Sequence[Arrived], stored: Mapping[str, Stored]) -> list[Arrived]:
    """Returns those that stay. SQL can identify most sessions, which avoids reading a trace on two shards."""
    if context.settings.shard.of == 1:
        return list(arrived)
    sessions = {trace_id: outline.session for trace_id, outline in outlines(context.database, arrived).items()}
    sessions |= {
        trace_id: row.session_id for trace_id, row in stored.items() if row.session_id and trace_id in sessions
    }
    gone = pass_on(context, sessions)
    return [trace for trace in arrived if trace.trace_id not in gone]


def ask_to_revise(context: Context, trace_ids: Collection[str], stored: Mapping[str, Stored]) -> None:
    """Their owners may be scoring them at this moment, and will handle this afterwards."""
    sessions = {trace_id: stored[trace_id].session_id if trace_id in stored else "" for trace_id in trace_ids}
    handovers = [Handover(trace_id, route_of(trace_id, session), True) for trace_id, session in sessions.items()]
    hand_over(context.database, handovers, context.clock)

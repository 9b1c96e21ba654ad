"""Finds traces that became visible only after the scoring loop had passed their arrival time.

That happens when a replica catches up after a failover. Each minute is checked once when the loop has left it behind,
and again whenever its number of arrivals changes.
"""

from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.unscored import unscored_between
from tracegrade_collector.store.spans.arrivals import arrivals_by_minute

_MINUTE_MS = 60_000
_WATCHED_MS = 24 * 60 * _MINUTE_MS
_CHECKED_AT_START_MS = 60 * _MINUTE_MS  # of older minutes, only changes are noticed
_MINUTES_AT_ONCE = 5


class LateArrivals:
    def __init__(self, context: Context) -> None:
        self._database, self._shard = context.database, context.settings.shard
        self._checked: dict[int, int] | None = None  # each minute's number of arrivals
        self._due = 0

    def sweep(self, scored_until: int) -> list[str]:
        """This shard's traces that arrived before then and have no result. It looks about once a minute."""
        until = scored_until - scored_until % _MINUTE_MS
        if until < self._due:
            return []
        counts = arrivals_by_minute(self._database, max(0, until - _WATCHED_MS), until)
        if self._checked is None:
            self._checked = {minute: n for minute, n in counts.items() if minute < until - _CHECKED_AT_START_MS}
        changed = sorted(minute for minute, count in counts.items() if self._checked.get(minute) != count)
        found = [
            trace_id
            for minute in changed[:_MINUTES_AT_ONCE]
            for trace_id in unscored_between(self._database, self._shard, minute, minute + _MINUTE_MS)
        ]
        left = set(changed[_MINUTES_AT_ONCE:])
        self._checked = {minute: count for minute, count in counts.items() if minute not in left}
        self._due = until if left else until + _MINUTE_MS
        return found

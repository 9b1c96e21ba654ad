"""Decides when a trace is finished. It follows arrival stamps, never a sender's clock."""

from collections import OrderedDict
from itertools import islice, takewhile

from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.pipeline.late_arrivals import LateArrivals
from tracegrade_collector.pipeline.scoring import TraceScorer
from tracegrade_collector.pipeline.sharding import pass_on_unread
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.rows import not_yet_scored, stored_traces
from tracegrade_collector.store.spans.arrivals import arrivals_between, look_up
from tracegrade_collector.store.spans.rows import without_root
from tracegrade_collector.store.state.checkpoints import load_checkpoint, save_checkpoint, save_progress
from tracegrade_collector.store.state.shard_transfers import share_between

_CHECKPOINT_MS = 10_000
_PROGRESS_SECONDS = 2
_BATCH = 2500
_GATHER_MS = 2000
_POLL = 20_000


class ScoringLoop:
    """Everything at or before the checkpoint is scored. What lies after it is read again on a restart, and a trace
    whose row already covers its last arrival is skipped.
    """

    def __init__(self, context: Context, extensions: Extensions) -> None:
        self._context, self._database, self._shard = context, context.database, context.settings.shard
        self._shared = bool(context.settings.clickhouse)  # with other collectors, now or earlier
        self._settle_ms = int(context.settings.settle * 1000)
        self._abandon_ms = int(context.settings.abandon * 1000)
        self._checkpoint = load_checkpoint(self._database, self._shard)
        self._unsaved = False
        self._reported_at = 0.0
        self.progress = Progress(cursor=self._checkpoint)
        self.scorer = TraceScorer(context, extensions, self.progress)
        # Trace id to last arrival, oldest first.
        self._settling: OrderedDict[str, int] = OrderedDict()
        self._rootless: OrderedDict[str, int] = OrderedDict()
        self._handed: OrderedDict[str, int] = OrderedDict()  # by other shards or the sweep, and so settled already
        self._forced: set[str] = set()
        self._late = LateArrivals(context)

    def step(self, horizon: int) -> bool:
        """Score one batch of what is due by that stamp. True if more is due. After an error, just call it again."""
        self._measure(horizon)
        if len(self._due(self._settling, self._settle_ms)) + len(self._handed) < _BATCH:
            self._poll(horizon)
        due = self._due(self._settling, self._settle_ms) | self._due(self._rootless, self._abandon_ms)
        gathering = self._is_gathering(due)
        if due and not gathering:
            self._finish(due)
        for trace_id in self._late.sweep(self._checkpoint) if self._shared else ():
            if trace_id not in self._settling and trace_id not in self._rootless:
                self._handed.setdefault(trace_id, self.progress.cursor)
        if handed := self._due(self._handed, 0):
            self._take_over(handed)
        self._save_checkpoint()
        behind = self._measure(horizon)
        if self._shared and abs((now := self._context.clock()) - self._reported_at) >= _PROGRESS_SECONDS:
            save_progress(self._database, self._shard, self.progress, now)
            self._reported_at = now
        return behind > 0 and not (gathering and self.progress.cursor >= horizon)

    def _poll(self, horizon: int) -> None:
        if horizon <= self.progress.cursor:
            return
        window = self.progress.cursor, horizon, _POLL
        rows = (
            share_between(self._database, self._shard, *window)
            if self._shared
            else arrivals_between(self._database, *window)
        )
        for trace_id, stamp, *forced in rows:
            if forced and forced[0] is not None:
                self._handed.setdefault(trace_id, stamp)
                if forced[0]:
                    self._forced.add(trace_id)
                continue
            self._rootless.pop(trace_id, None)
            self._settling[trace_id] = stamp
            self._settling.move_to_end(trace_id)
        self.progress.cursor = rows[-1][1] if len(rows) >= _POLL else horizon

    def _due(self, queue: OrderedDict[str, int], wait_ms: int) -> dict[str, int]:
        latest = self.progress.cursor - wait_ms
        return dict(islice(takewhile(lambda item: item[1] <= latest, queue.items()), _BATCH))

    def _is_gathering(self, due: dict[str, int]) -> bool:
        """A batch costs a dozen statements however small it is, so it waits a little for traces that are nearly due."""
        if not due or len(due) >= _BATCH:
            return False
        latest = min(due.values()) + min(self._settle_ms, _GATHER_MS)
        following = next((stamp for trace_id, stamp in self._settling.items() if trace_id not in due), None)
        return following is not None and following <= latest

    def _finish(self, due: dict[str, int]) -> None:
        arrived = [trace for trace in look_up(self._database, due) if trace.stamps[-1] <= self.progress.cursor]
        stored = stored_traces(self._database, arrived)
        new = not_yet_scored(arrived, stored)
        awaited = [trace for trace in new if trace.stamps[-1] > self.progress.cursor - self._abandon_ms]
        # One that was given up on before is not waited for again.
        rootless = {trace.trace_id for trace in awaited if not trace.has_root and trace.trace_id not in stored}
        rootless |= without_root(self._database, [trace for trace in awaited if trace.has_root])
        ready = [trace for trace in new if trace.trace_id not in rootless]
        self.scorer.score(pass_on_unread(self._context, ready, stored), stored, "own" if self._shard.of > 1 else "all")
        # One that was left out for an arrival past the cursor comes back with that arrival.
        for trace_id, stamp in due.items():
            self._settling.pop(trace_id, None)
            if trace_id in rootless:
                self._rootless[trace_id] = stamp
            else:
                self._rootless.pop(trace_id, None)
        self._unsaved = True

    def _take_over(self, handed: dict[str, int]) -> None:
        arrived = [trace for trace in look_up(self._database, handed) if trace.stamps[-1] <= self.progress.cursor]
        stored = stored_traces(self._database, arrived)
        new = not_yet_scored(arrived, stored)
        self.scorer.score(new, stored, "own")
        forced = self._forced.intersection(handed).difference(trace.trace_id for trace in new)
        self.scorer.score([trace for trace in arrived if trace.trace_id in forced], stored, "revisions")
        for trace_id in handed:
            del self._handed[trace_id]
            self._forced.discard(trace_id)

    def _save_checkpoint(self) -> None:
        oldest = (next(iter(queue.values())) - 1 for queue in (self._settling, self._rootless, self._handed) if queue)
        reached = min(oldest, default=self.progress.cursor)
        if (self._unsaved or self._shared) and reached >= self._checkpoint + _CHECKPOINT_MS:
            save_checkpoint(self._database, self._shard, reached)
            self._checkpoint, self._unsaved = reached, False

    def _measure(self, horizon: int) -> int:
        """How many milliseconds behind the loop is."""
        queues = ((self._settling, self._settle_ms), (self._rootless, self._abandon_ms), (self._handed, 0))
        overdue = [horizon - next(iter(queue.values())) - wait_ms + 1 for queue, wait_ms in queues if queue]
        behind = max(0, horizon - self.progress.cursor if self.progress.cursor else 0, *overdue)
        self.progress.settling = len(self._settling) + len(self._handed)
        self.progress.waiting_for_root = len(self._rootless)
        self.progress.lag_seconds = max([0, *overdue]) / 1000
        return behind

"""Decides when a trace is finished. It follows arrival stamps, never a sender's clock."""

from collections import OrderedDict
from itertools import islice, takewhile

from tracegrade_collector.live.extensions import Context, Extensions
from tracegrade_collector.live.progress import Progress
from tracegrade_collector.live.scoring import TraceScorer
from tracegrade_collector.store.arrivals import arrivals_between, look_up
from tracegrade_collector.store.results import stored_traces
from tracegrade_collector.store.state import load_state, save_state

_CHECKPOINT = "scoring.checkpoint"
_CHECKPOINT_MS = 10_000
_BATCH = 3000
_POLL = 20_000


class ScoringLoop:
    """Everything at or before the checkpoint is scored. What lies after it is read again on a restart, and a trace
    whose row already covers its last arrival is passed over.
    """

    def __init__(self, context: Context, extensions: Extensions) -> None:
        self._database = context.database
        self._settle_ms = int(context.settings.settle * 1000)
        self._abandon_ms = int(context.settings.abandon * 1000)
        self._checkpoint: int = load_state(self._database, _CHECKPOINT) or 0
        self._unsaved = False
        self.progress = Progress(cursor=self._checkpoint)
        self.scorer = TraceScorer(context, extensions, self.progress)
        # Trace id to last arrival, oldest first.
        self._settling: OrderedDict[str, int] = OrderedDict()
        self._rootless: OrderedDict[str, int] = OrderedDict()

    def step(self, horizon: int) -> bool:
        """Score one batch of what is due by that stamp. True if more is due. After an error, just call it again."""
        self._measure(horizon)
        if len(self._due(self._settling, self._settle_ms)) < _BATCH:
            self._poll(horizon)
        due = self._due(self._settling, self._settle_ms) | self._due(self._rootless, self._abandon_ms)
        if due:
            self._finish(due)
        self._save_checkpoint()
        return self._measure(horizon) > 0

    def _poll(self, horizon: int) -> None:
        if horizon <= self.progress.cursor:
            return
        rows = arrivals_between(self._database, self.progress.cursor, horizon, _POLL)
        for trace_id, stamp in rows:
            self._rootless.pop(trace_id, None)
            self._settling[trace_id] = stamp
            self._settling.move_to_end(trace_id)
        self.progress.cursor = rows[-1][1] if len(rows) >= _POLL else horizon

    def _due(self, queue: OrderedDict[str, int], wait_ms: int) -> dict[str, int]:
        latest = self.progress.cursor - wait_ms
        return dict(islice(takewhile(lambda item: item[1] <= latest, queue.items()), _BATCH))

    def _finish(self, due: dict[str, int]) -> None:
        arrived = [trace for trace in look_up(self._database, due) if trace.stamps[-1] <= self.progress.cursor]
        stored = stored_traces(self._database, arrived)
        ready, rootless = [], set()
        for trace in arrived:
            last, earlier = trace.stamps[-1], stored.get(trace.trace_id)
            if earlier and earlier.last_arrived >= last:
                continue
            if trace.has_root or earlier or last <= self.progress.cursor - self._abandon_ms:
                ready.append(trace)
            else:
                rootless.add(trace.trace_id)
        self.scorer.score(ready, stored)
        # One that was left out for an arrival past the cursor comes back with that arrival.
        for trace_id, stamp in due.items():
            self._settling.pop(trace_id, None)
            if trace_id in rootless:
                self._rootless[trace_id] = stamp
            else:
                self._rootless.pop(trace_id, None)
        self._unsaved = True

    def _save_checkpoint(self) -> None:
        oldest = (next(iter(queue.values())) - 1 for queue in (self._settling, self._rootless) if queue)
        reached = min(oldest, default=self.progress.cursor)
        if self._unsaved and reached >= self._checkpoint + _CHECKPOINT_MS:
            save_state(self._database, _CHECKPOINT, reached)
            self._checkpoint, self._unsaved = reached, False

    def _measure(self, horizon: int) -> int:
        """How many milliseconds behind the loop is."""
        queues = ((self._settling, self._settle_ms), (self._rootless, self._abandon_ms))
        overdue = [horizon - next(iter(queue.values())) - wait_ms + 1 for queue, wait_ms in queues if queue]
        behind = max(0, horizon - self.progress.cursor if self.progress.cursor else 0, *overdue)
        self.progress.settling, self.progress.waiting_for_root = len(self._settling), len(self._rootless)
        self.progress.lag_seconds = max([0, *overdue]) / 1000
        return behind

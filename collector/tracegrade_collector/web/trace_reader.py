"""Reads traces for the routes without crowding out ingest: a few requests at once, one large trace at a time, and each
trace only once while someone looks at it.
"""

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from tracegrade_collector.store.spans.arrivals import Arrived, in_chunks
from tracegrade_collector.store.spans.rows import fetch_in_slices, fetch_traces, with_spans
from tracegrade_collector.web.app_state import AppState, InjectedState
from tracegrade_collector.web.trace_summaries import TraceSummary, summarize
from tracegrade_scorers.model.span import Trace

_REQUESTS_AT_ONCE = 4
_LARGE_BYTES = 4 * 2**20
_REMEMBERED_BYTES = 64 * 2**20
_REMEMBERED_SECONDS = 600  # after its last use
_CLIENT_GONE = 499


class SharedReads:
    """One for the whole collector."""

    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self.large = threading.Lock()
        self._lock = threading.Lock()
        self._summaries: OrderedDict[object, tuple[float, TraceSummary]] = OrderedDict()  # by last use
        self._size = 0

    def recall(self, key: object) -> TraceSummary | None:
        with self._lock:
            if key in self._summaries:
                self._summaries[key] = time.monotonic(), self._summaries.pop(key)[1]
            self._forget_old()
            return self._summaries[key][1] if key in self._summaries else None

    def remember(self, key: object, summary: TraceSummary) -> None:
        with self._lock:
            if key not in self._summaries:
                self._summaries[key] = time.monotonic(), summary
                self._size += summary.size
            self._forget_old()

    def _forget_old(self) -> None:
        """The latest stays however large it is, since its steps are about to be asked for."""
        while self._summaries:
            used, summary = next(iter(self._summaries.values()))
            crowded = self._size > _REMEMBERED_BYTES and len(self._summaries) > 1
            if not crowded and time.monotonic() - used < _REMEMBERED_SECONDS:
                return
            self._summaries.popitem(last=False)
            self._size -= summary.size


class TraceReader:
    """Every `Arrived` must come from the request's own database, which is what shows that it may see the trace."""

    def __init__(self, state: AppState, shared: SharedReads) -> None:
        self._state, self._shared = state, shared

    def can_read(self, arrived: Sequence[Arrived]) -> bool:
        return sum(trace.size for trace in arrived) <= self._state.config.collector.limits.trace_bytes

    @contextmanager
    def whole(self, arrived: Sequence[Arrived]) -> Iterator[dict[str, Trace]]:
        """By trace id. Other large reads wait until the block ends."""
        with self._room_for(arrived):
            yield self._fetch(arrived)

    def summaries(self, arrived: Sequence[Arrived]) -> dict[str, TraceSummary]:
        """Of those whose spans are still kept; none if they are too large to be read at once."""
        if not self.can_read(arrived):
            return {}
        found = self._recalled(arrived)
        kept = with_spans(self._state.database, [trace for trace in arrived if trace.trace_id in found])
        for chunk in in_chunks([trace for trace in arrived if trace.trace_id not in found]):
            kept.update(read := self._read(chunk))
            found |= read
        return {trace_id: found[trace_id] for trace_id in kept}

    def summary(self, arrived: Arrived) -> TraceSummary | None:
        """Its spans may have expired since it was read."""
        found = self._recalled([arrived]) or self.summaries([arrived])
        return found.get(arrived.trace_id)

    def _read(self, arrived: Sequence[Arrived]) -> dict[str, TraceSummary]:
        with self._room_for(arrived):
            found = self._recalled(arrived)  # another request may have read them meanwhile
            missing = [trace for trace in arrived if trace.trace_id not in found]
            traces = self._fetch(missing)
            for each in missing:
                if (trace := traces.pop(each.trace_id, None)) and trace.spans:
                    found[each.trace_id] = summarize(trace, self._state.config)
                    self._shared.remember(self._key(each), found[each.trace_id])
            return found

    def _fetch(self, arrived: Sequence[Arrived]) -> dict[str, Trace]:
        traces: dict[str, Trace] = {}
        for chunk in in_chunks(arrived):
            if len(chunk) > 1:
                traces |= fetch_traces(self._state.database, chunk)
            elif (trace := fetch_in_slices(self._state.database, chunk[0])).spans or trace.logs:
                traces[chunk[0].trace_id] = trace
        return traces

    def _room_for(self, arrived: Sequence[Arrived]) -> AbstractContextManager[object]:
        return self._shared.large if sum(trace.size for trace in arrived) >= _LARGE_BYTES else nullcontext()

    def _recalled(self, arrived: Sequence[Arrived]) -> dict[str, TraceSummary]:
        return {trace.trace_id: summary for trace in arrived if (summary := self._shared.recall(self._key(trace)))}

    def _key(self, trace: Arrived) -> object:
        """A narrowed token may see only some of a trace's spans, and a late span makes it another trace."""
        return self._state.principal.narrowing, trace.trace_id, trace.stamps[-1], trace.spans, trace.logs


async def _reader(state: InjectedState, request: Request) -> AsyncIterator[TraceReader]:
    shared: SharedReads = request.app.state.shared_reads
    async with shared.turns:
        if await request.is_disconnected():  # as when a page has moved on to another step
            raise HTTPException(_CLIENT_GONE, "the request was cancelled")
        yield TraceReader(state, shared)


InjectedReader = Annotated[TraceReader, Depends(_reader)]

"""Groups requests into inserts. Whatever arrives during one insert goes into the next, so nobody waits on a timer."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from google.protobuf.wrappers_pb2 import Int64Value
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.ingest.refusals import Unavailable
from tracegrade_collector.ingest.stamps import Stamps
from tracegrade_collector.ingest.validation import ValidRequest
from tracegrade_collector.store.engine.connection import Engine
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.results.outside_scores import add_outside_scores, outside_score_of_log
from tracegrade_collector.store.schema.decoding import PROTOBUF_MESSAGE, PROTOBUF_SCHEMA
from tracegrade_collector.store.spans.arrivals import announce_again
from tracegrade_collector.store.spans.rows import insert_logs, insert_spans
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request

logger = logging.getLogger(__name__)

ENGINE_SPANS = 1000  # below this, planning the decoding view costs more than building rows in Python
_BATCH_BYTES = 32 * 2**20
# The view is planned anew for every insert, and a batch is one row to the engine: more threads only add overhead.
_DECODING = {"query_plan_enable_optimizations": "0", "optimize_on_insert": "0", "max_threads": "1"}
_STAMP_TAG = bytes([15 << 3])


class _Entry(NamedTuple):
    request: ValidRequest
    done: Future[None]
    queued_at: float


class Writer:
    def __init__(self, engine: Engine, stamps: Stamps, metrics: Metrics) -> None:
        self._engine = engine
        self._stamps = stamps
        self._metrics = metrics
        schema = engine.protobuf_settings(PROTOBUF_SCHEMA, PROTOBUF_MESSAGE)
        self._decoding = schema and schema | _DECODING
        self._queue: deque[_Entry] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._failing = False
        self._thread = threading.Thread(target=self._run, name="tracegrade-writer", daemon=True)
        self._thread.start()

    def submit(self, request: ValidRequest) -> Future[None]:
        """Done once the request is on disk. Cancelling it before its insert begins takes it out of the queue."""
        entry = _Entry(request, Future(), time.monotonic())
        with self._changed:
            if self._closing:
                raise Unavailable("the collector is stopping")
            self._drop_cancelled()
            self._queue.append(entry)
            self._changed.notify()
        return entry.done

    def waiting_seconds(self) -> float:
        with self._changed:
            self._drop_cancelled()
            return time.monotonic() - self._queue[0].queued_at if self._queue else 0

    def close(self) -> None:
        """Writes what is queued first."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(30)

    def _drop_cancelled(self) -> None:
        while self._queue and self._queue[0].done.cancelled():
            self._queue.popleft()

    def _run(self) -> None:
        while (batch := self._take()) is not None:
            spans = [entry for entry in batch if entry.request.signal == "traces"]
            flat = [entry for entry in spans if _suits_engine(entry.request)]
            if self._decoding and sum(entry.request.records for entry in flat) >= ENGINE_SPANS:
                self._write(flat, self._through_engine)
                spans = [entry for entry in spans if not _suits_engine(entry.request)]
            self._write(spans, self._as_rows)
            self._write([entry for entry in batch if entry.request.signal == "logs"], self._logs)
            del batch, spans, flat

    def _take(self) -> list[_Entry] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            if not self._queue:
                return None
            batch, size = [], 0
            while self._queue and size < _BATCH_BYTES:
                entry = self._queue.popleft()
                if entry.done.set_running_or_notify_cancel():
                    batch.append(entry)
                    size += entry.request.row_bytes
            return batch

    def _write(self, entries: list[_Entry], insert: Callable[[list[bytes], int], None]) -> None:
        if not entries:
            return
        try:
            with self._metrics.insert_seconds.time(), self._stamps.insert() as stamp:
                insert([entry.request.payload for entry in entries], stamp)
                self._announce_if_late(stamp)
        except Exception as error:
            store_is_away = isinstance(error, StoreError) and error.code is None
            if len(entries) > 1 and not store_is_away:
                # The fault may be one request's. If the first fails alone too, each of the others still gets its turn.
                self._write(entries[: len(entries) // 2], insert)
                self._write(entries[len(entries) // 2 :], insert)
            else:
                self._fail(entries, error)
            return
        if self._failing:
            logger.warning("the store takes writes again")
            self._failing = False
        for entry in entries:
            entry.done.set_result(None)

    def _fail(self, entries: list[_Entry], error: Exception) -> None:
        self._metrics.insert_failures.inc()
        if not self._failing:
            logger.error("cannot write to the store, so senders are told to retry: %s", str(error)[:300])
            self._failing = True
        for entry in entries:
            entry.done.set_exception(Unavailable("the store cannot be written to; see the collector's log"))

    def _announce_if_late(self, stamp: int) -> None:
        """A scorer in another process may have passed the stamp of a slow insert before its rows could be read."""
        latest = stamp
        while self._stamps.visibility_ms and self._stamps.now() - latest > self._stamps.visibility_ms / 2:
            with self._stamps.insert() as latest:
                announce_again(self._engine, stamp, latest)

    def _through_engine(self, payloads: list[bytes], stamp: int) -> None:
        stamp_field = _STAMP_TAG + Int64Value(value=stamp).SerializeToString()[1:]
        try:
            self._engine.insert("span_inbox", b"".join([*payloads, stamp_field]), "ProtobufSingle", self._decoding)
        except StoreError as error:
            if error.code is None:
                raise
            self._metrics.decode_fallbacks.inc()
            self._as_rows(payloads, stamp)

    def _as_rows(self, payloads: list[bytes], stamp: int) -> None:
        requests = map(ExportTraceServiceRequest.FromString, payloads)
        insert_spans(self._engine, (span for request in requests for span in spans_from_request(request)), stamp)

    def _logs(self, payloads: list[bytes], stamp: int) -> None:
        verdicts = []

        def kept() -> Iterator[LogRecord]:
            for payload in payloads:
                for record in logs_from_request(ExportLogsServiceRequest.FromString(payload)):
                    if verdict := outside_score_of_log(record, stamp):
                        verdicts.append(verdict)
                    if record.trace_id or verdict:  # a record outside any trace can never belong to a run
                        yield record

        insert_logs(self._engine, kept(), stamp)
        add_outside_scores(self._engine, verdicts, stamp)


def _suits_engine(request: ValidRequest) -> bool:
    return request.engine_can_decode and request.row_bytes < _BATCH_BYTES

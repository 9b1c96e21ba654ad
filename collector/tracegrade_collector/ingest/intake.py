"""What both protocols share: admission, checking, the wait for the disk, and the reply. Runs on one event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracegrade._shared.collector_address import Signal
from tracegrade._shared.masking import Masker
from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.ingest.confinement import Confinement
from tracegrade_collector.ingest.masking import masked
from tracegrade_collector.ingest.recent_refusals import RecentRefusals
from tracegrade_collector.ingest.refusals import Overloaded, Refusal, TooLarge, Unavailable
from tracegrade_collector.ingest.validation import ValidRequest, check
from tracegrade_collector.ingest.writer import Writer
from tracegrade_scorers.config.collector import Limits

_INLINE_BYTES = 2**20  # a thread would cost more than checking this much protobuf
_QUEUE_SECONDS = 5  # exporters time out after 10 seconds
_WRITE_SECONDS = 60
_CROWDED_SECONDS = 5
_MAX_COUNT_DIGITS = 12


class Intake:
    def __init__(
        self,
        writer: Writer,
        limits: Limits,
        metrics: Metrics,
        masker: Masker | None,
        confinement: Confinement,
        clock: Callable[[], float],
    ) -> None:
        self.limits = limits
        self.masker = masker
        self.rejected_spans = self.dropped_spans = 0
        self.refusals = RecentRefusals(clock)
        self._writer = writer
        self._metrics = metrics
        self._confinement = confinement
        self._held = 0
        self._requests = 0
        self._fitted, self._crowded_until = 0, 0.0
        self._checker = ThreadPoolExecutor(1, "tracegrade-checker")  # one at a time bounds the memory of parsing
        self._confiner = ThreadPoolExecutor(2, "tracegrade-confiner")  # it waits for the store, unlike the checker
        metrics.queued_bytes.set_function(lambda: self._held)

    @contextmanager
    def admit(self) -> Iterator[Callable[[int], None]]:
        """Wraps one request. Call the value with the size of each piece of the body, once unpacked."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if held + size > self.limits.request_bytes:
                raise TooLarge(f"the request is larger than {self.limits.request_bytes:,} bytes once unpacked")
            if self._held > held and self._held + size > self.limits.queued_bytes:
                # Refusing a half-read request is expensive, so for a while admit only as many as last fitted.
                self._fitted, self._crowded_until = self._requests - 1, time.monotonic() + _CROWDED_SECONDS
                raise Overloaded("the queue is full")
            held += size
            self._held += size

        self._requests += 1
        try:
            crowded = self._held > self.limits.queued_bytes / 2 and time.monotonic() < self._crowded_until
            most = self._fitted if crowded else self.limits.connections
            if self._requests > most or self._held >= self.limits.queued_bytes:
                raise Overloaded("the queue is full")
            if self._writer.waiting_seconds() > _QUEUE_SECONDS:
                raise Overloaded("the store is not keeping up")
            yield hold
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.reason).inc()
            self.refusals.note(refusal)
            raise
        finally:
            self._requests -= 1
            self._held -= held

    async def export(
        self, signal: Signal, body: bytes, narrowing: Narrowing, is_json: bool = False, dropped: str = ""
    ) -> Message:
        """The reply, once the request is on disk. `dropped` is the sender's DROPPED_HEADER. Raises Refusal."""
        if is_json or len(body) > _INLINE_BYTES:
            request = await asyncio.wrap_future(self._checker.submit(check, signal, body, is_json))
        else:
            request = check(signal, body, is_json)
        if request.records and self.masker:
            request = await asyncio.wrap_future(self._checker.submit(masked, request, self.masker))
        if request.records and narrowing:
            request = await asyncio.wrap_future(self._confiner.submit(self._confinement.apply, request, narrowing))
        if request.records:
            try:
                async with asyncio.timeout(_WRITE_SECONDS):
                    await asyncio.wrap_future(self._writer.submit(request))
            except TimeoutError:
                raise Unavailable("the store did not answer in time") from None
        self._metrics.accepted.labels(signal).inc(request.records)
        self._metrics.rejected.labels(signal).inc(request.rejected)
        lost = int(dropped) if dropped.isdecimal() and len(dropped) <= _MAX_COUNT_DIGITS else 0
        if lost:
            self._metrics.dropped.labels(signal).inc(lost)
        if signal == "traces":
            self.rejected_spans += request.rejected
            self.dropped_spans += lost
        return _reply(request)

    def close(self) -> None:
        self._checker.shutdown(cancel_futures=True)
        self._confiner.shutdown(wait=False, cancel_futures=True)


def _reply(request: ValidRequest) -> Message:
    if not request.rejected:
        return ExportTraceServiceResponse()  # empty, as every signal's is
    if request.signal == "logs":
        logs = ExportLogsServiceResponse()
        logs.partial_success.rejected_log_records = request.rejected
        logs.partial_success.error_message = request.why_rejected
        return logs
    spans = ExportTraceServiceResponse()
    spans.partial_success.rejected_spans = request.rejected
    spans.partial_success.error_message = request.why_rejected
    return spans

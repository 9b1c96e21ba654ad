"""Limits on HTTP connections: how many, and how long one may take over its headers."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tracegrade_collector.common.monitoring import Metrics
from tracegrade_scorers.config.collector import Limits

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_HEADER_BYTES = 2**20


def limited_protocol(limits: Limits, metrics: Metrics) -> type[asyncio.Protocol]:
    class Limited(HttpToolsProtocol):
        _deadline: asyncio.TimerHandle | None = None
        _header_bytes = 0

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._await_headers()
            if len(self.connections) > limits.connections:
                transport.write(_BUSY)
                self._hang_up("connections")

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._deadline:
                self._header_bytes += len(data)
                if self._header_bytes > _HEADER_BYTES:
                    self._hang_up("too_large")

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._await_headers()

        def on_headers_complete(self) -> None:
            self._stop_waiting()
            super().on_headers_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_waiting()
            super().connection_lost(exc)

        def shutdown(self) -> None:
            super().shutdown()
            self._end_once_closed()

        def _end_once_closed(self) -> None:
            """Closing TLS waits for the peer's close_notify, which an idle client never sends."""

            def look() -> None:
                if self not in self.connections:
                    return
                if self.transport.is_closing() and not self.transport.get_write_buffer_size():
                    self.transport.abort()
                else:
                    self._end_once_closed()

            self.loop.call_later(0.5, look)

        def _await_headers(self) -> None:
            self._deadline = self._deadline or self.loop.call_later(limits.read_seconds, self._hang_up, "too_slow")

        def _stop_waiting(self) -> None:
            if self._deadline:
                self._deadline.cancel()
            self._deadline, self._header_bytes = None, 0

        def _hang_up(self, reason: str) -> None:
            metrics.refused.labels(reason).inc()
            self.transport.close()
            self._end_once_closed()

    return Limited

"""Reads one HTTP response's bytes into its model call, as they pass on their way to the agent."""

from collections.abc import Callable, Mapping

from tracegrade._adapters.wire import stream_usage
from tracegrade._adapters.wire.call import WireCall
from tracegrade._adapters.wire.compression import decompressor
from tracegrade._adapters.wire.framing import END_OF_STREAM, Frame, ServerSentEvents, framing_for
from tracegrade._shared.attribute_names import UNREAD_REQUEST
from tracegrade._shared.values import as_count
from tracegrade._tracing.error_guard import note_fault, suppress_internal_errors


class ReplyReader:
    """`on_end` is called once: with the error that broke the body, or with None and whether the body came whole."""

    def __init__(
        self,
        call: WireCall,
        headers: Mapping[str, str],
        on_end: Callable[[BaseException | None, bool], None],
        *,
        is_decoded: bool,
        hide_usage: bool,
        keep: bool,
    ) -> None:
        self._call, self._on_end = call, on_end
        self._framing = framing_for(headers.get("content-type", ""))
        self._bytes_left = None if is_decoded else as_count(headers.get("content-length"))
        self._has_ended = False
        self._keep = keep
        self.kept: list[bytes] = []
        self.is_readable = True
        try:
            self._decompress = decompressor("" if is_decoded else headers.get("content-encoding", ""))
        except LookupError:
            self.is_readable = False
        self.changes_body = hide_usage and self.is_readable and isinstance(self._framing, ServerSentEvents)
        call.is_streaming = True
        with suppress_internal_errors:
            call.api.read_headers(headers)

    def feed(self, chunk: bytes) -> bytes:
        """The bytes to pass on now."""
        passed = b""
        try:
            if self.is_readable:
                plain = self._decompress(chunk)
                if self._keep and plain:
                    self.kept.append(plain)
                if self._call.api.operation != UNREAD_REQUEST:
                    passed = self._read(self._framing.feed(plain))
        except Exception:  # The body is damaged. The client will say so, and the counts stay unknown.
            self.is_readable = False
        if self._bytes_left is not None:
            self._bytes_left -= len(chunk)
        if self._bytes_left == 0:
            passed += self.finish()
        elif self._call.api.is_complete or self._call.api.reply.error:
            # Many a loop leaves a stream at its last event, and never reads to the end of the body.
            self.end(is_whole=True)
        return passed if self.changes_body and self.is_readable else chunk

    def finish(self) -> bytes:
        """The body has ended. What was still held of it is passed on."""
        rest = self._read(self._framing.finish()) if self.is_readable else b""
        self.end(is_whole=self.is_readable)
        return rest if self.changes_body else b""

    def end(self, error: BaseException | None = None, *, is_whole: bool = False) -> None:
        if not self._has_ended:
            self._has_ended = True
            with suppress_internal_errors:
                self._on_end(error, is_whole)

    def drop(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._call.end(dropped=True)

    def _read(self, frames: list[Frame]) -> bytes:
        read = self._call.chunk if self._framing.is_stream else self._call.api.read
        for document, _ in frames:
            if document == END_OF_STREAM:
                self._call.api.is_complete = True
            elif isinstance(document, dict) and not self._has_ended:
                try:
                    read(document)
                except Exception as fault:
                    note_fault(fault)
        if not self.changes_body:
            return b""
        return b"".join(raw for document, raw in frames if not stream_usage.is_only_usage(document))

"""Splits a stream of server-sent events, whatever the pieces in which its bytes arrive."""

import codecs
import re
from typing import NamedTuple

_EVENT_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n)(?:\r\n|\r|\n)")


class ServerSentEvent(NamedTuple):
    name: str
    data: str | None  # None for a comment or a keep-alive
    raw: bytes  # The raw bytes of all events add up to the stream.


class EventParser:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[ServerSentEvent]:
        """The events that this chunk completes."""
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        events = []
        while end := _EVENT_END.search(self._pending, searched):
            events.append(_event(bytes(self._pending[: end.end()])))
            del self._pending[: end.end()]
            searched = 0
        return events

    def finish(self) -> list[ServerSentEvent]:
        """The last event, if the stream ended without the blank line after it."""
        rest, self._pending = bytes(self._pending), bytearray()
        return [_event(rest)] if rest else []


def events_in(body: bytes) -> list[ServerSentEvent]:
    parser = EventParser()
    return parser.feed(body) + parser.finish()


def _event(raw: bytes) -> ServerSentEvent:
    name, data = b"", []
    for line in raw.removeprefix(codecs.BOM_UTF8).splitlines():
        key, _, value = line.partition(b":")
        if key == b"data":
            data.append(value.removeprefix(b" "))
        elif key == b"event":
            name = value.strip()
    return ServerSentEvent(
        name.decode(errors="replace"), b"\n".join(data).decode(errors="replace") if data else None, raw
    )

"""Splits a response's body into JSON documents: one whole, server-sent events, lines, or Amazon's binary events."""

import base64
import codecs
from typing import NamedTuple

from tracegrade._shared.amazon_events import take_events
from tracegrade._shared.model_requests import is_json_lines
from tracegrade._shared.server_sent_events import EventParser, ServerSentEvent, events_in
from tracegrade._shared.values import as_dict, parsed

END_OF_STREAM = "[DONE]"


class Frame(NamedTuple):
    document: object
    raw: bytes = b""  # only of server-sent events


class Framing:
    """A body that is one document."""

    is_stream = False

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        """The frames that this chunk completes."""
        self._pending += chunk
        return []

    def finish(self) -> list[Frame]:
        body, self._pending = bytes(self._pending).removeprefix(codecs.BOM_UTF8), bytearray()
        document = _document(body)
        if isinstance(document, str):  # a stream under the wrong content type
            events = [_frame(event) for event in events_in(body) if event.data]
            return events or [Frame(_document(line)) for line in body.splitlines()]
        # Gemini streams a list, unless it is asked for events.
        return [Frame(each) for each in (document if isinstance(document, list) else [document])]


class ServerSentEvents(Framing):
    is_stream = True

    def __init__(self) -> None:
        self._events = EventParser()

    def feed(self, chunk: bytes) -> list[Frame]:
        return list(map(_frame, self._events.feed(chunk)))

    def finish(self) -> list[Frame]:
        return list(map(_frame, self._events.finish()))


class _Lines(Framing):
    is_stream = True

    def feed(self, chunk: bytes) -> list[Frame]:
        self._pending += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return [Frame(_document(line)) for line in lines]


class _AmazonEvents(Framing):
    is_stream = True

    def feed(self, chunk: bytes) -> list[Frame]:
        self._pending += chunk
        return [Frame(_amazon_document(*event)) for event in take_events(self._pending)]

    def finish(self) -> list[Frame]:
        return []


def framing_for(content_type: str) -> Framing:
    content_type = content_type.lower()
    if "event-stream" in content_type:
        return ServerSentEvents()
    if "amazon.eventstream" in content_type:
        return _AmazonEvents()
    return _Lines() if is_json_lines(content_type) else Framing()


def _document(body: bytes | bytearray) -> object:
    return parsed(body.decode(errors="replace"))


def _frame(event: ServerSentEvent) -> Frame:
    return Frame(parsed(event.data), event.raw)


def _amazon_document(headers: dict[str, str], payload: bytes) -> object:
    """As botocore gives it: the payload under the event's name. InvokeModel's `chunk` wraps the maker's own event."""
    if failure := headers.get(":exception-type") or headers.get(":error-code"):
        return {"error": {"type": failure}}
    kind, document = headers.get(":event-type"), _document(payload)
    return _document(base64.b64decode(as_dict(document).get("bytes", ""))) if kind == "chunk" else {kind: document}

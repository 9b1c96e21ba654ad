"""A provider's reply as JSON that a person can read, and back.

A stream is a list of events. A run of events that differ only in their piece of text is stored as one, which has the
whole text and the length of each piece.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import orjson

from tracegrade._shared.amazon_events import event_bytes, take_events
from tracegrade._shared.model_requests import ModelResponse, is_json_lines
from tracegrade._shared.server_sent_events import events_in
from tracegrade._shared.values import parsed
from tracegrade_scorers.replay.cassettes.marks import OPAQUE_KEYS, ReplyMarker, Values, filled

Json = dict[str, Any]
_Path = tuple[str | int, ...]

_PIECE_KEYS = {
    *("content", "text", "delta", "arguments", "partial_json", "input", "response", "refusal"),
    *("thinking", "reasoning", "reasoning_content", "tool_plan"),
}
_PLACE_KEYS = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex")
_ARGUMENT_KEYS = ("input", "args", "arguments")
_PADDING = ("obfuscation", "p")  # random text that hides the length of an event
_COUNTER = "sequence_number"
_NUMBER = "[number]"  # before a mark that stands for a number, not a text


def stored(response: ModelResponse, marker: ReplyMarker, is_service: bool) -> Json:
    body = b"".join(response.chunks)
    reply: Json = {"status": response.status, "content_type": response.content_type}
    if response.headers:
        reply["headers"] = dict(response.headers)
    if (events := _events_in(body, response.content_type)) is not None:
        return reply | {"events": _joined(_marked_stream(events, marker))}
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        try:
            return reply | {"text": marker.text(body.decode())}
        except UnicodeDecodeError:
            return reply | {"base64": base64.b64encode(body).decode()}
    if isinstance(document, list) and not is_service:  # Gemini's stream, unless it is asked for events
        events = _marked_stream([{"data": each} for each in document], marker)
        return reply | {"json": [event["data"] for event in events]}
    document = _marked(document, marker, "", is_service)
    return reply | {"json": _without_logprobs(document) if marker.has_masked else document}


def reports_error(response: ModelResponse) -> bool:
    """A provider that is overloaded may say so in a reply that began well."""
    body = b"".join(response.chunks)
    if b"error" not in body and b"xception" not in body and b"failed" not in body:
        return False
    events = _events_in(body, response.content_type) or [{"data": parsed(body.decode(errors="replace"))}]
    return any(
        event.get("headers", {}).get(":message-type") in ("exception", "error")
        or (
            isinstance(data := event["data"], dict)
            and (data.get("error") or data.get("type") in ("error", "response.failed"))
        )
        for event in events
    )


def response_of(reply: Json, values: Values, duration_ms: float) -> ModelResponse:
    content_type = reply["content_type"]
    if "events" in reply:
        events = (piece for event in reply["events"] for piece in _split(_filled(event, values)))
        chunks = [_event_bytes(event, content_type) for event in events]
    elif "json" in reply:
        chunks = [orjson.dumps(_filled(reply["json"], values))]
    else:
        chunks = [filled(reply["text"], values).encode() if "text" in reply else base64.b64decode(reply["base64"])]
    return ModelResponse(reply["status"], content_type, chunks, tuple(reply.get("headers", {}).items()), duration_ms)


def _events_in(body: bytes, content_type: str) -> list[Json] | None:
    content_type = content_type.lower()
    if "amazon.eventstream" in content_type:
        return [_amazon_event(*event) for event in take_events(bytearray(body))]
    if "event-stream" in content_type or body.startswith((b"data:", b"event:")):
        named = ((event.name, event.data) for event in events_in(body) if event.data is not None)
        return [({"event": name} if name else {}) | {"data": parsed(data)} for name, data in named]
    if is_json_lines(content_type):
        return [{"data": parsed(line.decode(errors="replace"))} for line in body.splitlines() if line.strip()]
    return None


def _amazon_event(headers: dict[str, str], payload: bytes) -> Json:
    data = parsed(payload.decode(errors="replace"))
    if headers.get(":event-type") == "chunk":  # it wraps an event of the model's maker
        data = parsed(base64.b64decode(data["bytes"]).decode(errors="replace"))
    return {"headers": headers, "data": data}


def _event_bytes(event: Json, content_type: str) -> bytes:
    data = event["data"].encode() if isinstance(event["data"], str) else orjson.dumps(event["data"])
    if (headers := event.get("headers")) is not None:
        is_wrapped = headers.get(":event-type") == "chunk"
        return event_bytes(headers, orjson.dumps({"bytes": base64.b64encode(data).decode()}) if is_wrapped else data)
    if is_json_lines(content_type):
        return data + b"\n"
    name = f"event: {event['event']}\n".encode() if "event" in event else b""
    return name + b"data: " + data.replace(b"\n", b"\ndata: ") + b"\n\n"


def _marked(value: Any, marker: ReplyMarker, name: str, is_data: bool, skip_pieces: bool = False) -> Any:
    """Only in a tool's arguments does a key's name or a number say that something is to be hidden."""
    if isinstance(value, dict):
        return {
            key: item
            if key in OPAQUE_KEYS or (skip_pieces and _is_piece(key, item))
            else _marked(item, marker, key, is_data or key in _ARGUMENT_KEYS, skip_pieces and key not in _ARGUMENT_KEYS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_marked(item, marker, name, is_data, skip_pieces) for item in value]
    if isinstance(value, str):
        return marker.text(value, name if is_data else "")
    if is_data and type(value) is int and (text := marker.text(str(value), name)) != str(value):
        return _NUMBER + text
    return value


def _filled(value: Any, values: Values) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith((f"{_NUMBER}[masked:", f"{_NUMBER}[any:")):
        text = filled(value.removeprefix(_NUMBER), values)
        return int(text) if text.isdecimal() else text
    return filled(value, values)


def _without_logprobs(value: Any) -> Any:
    """They would spell out a masked text, token by token."""
    if isinstance(value, dict):
        return {
            key: ([] if isinstance(item, list) else None) if key.startswith("logprobs") else _without_logprobs(item)
            for key, item in value.items()
        }
    return [_without_logprobs(item) for item in value] if isinstance(value, list) else value


def _is_piece(key: str, value: object) -> bool:
    return key in _PIECE_KEYS and isinstance(value, str)


def _pieces(value: Any, path: _Path = (), places: _Path = ()) -> Iterator[tuple[_Path, _Path, Json]]:
    """Each piece of text in an event: its path, the indexes that say which text it continues, and what holds it."""
    if isinstance(value, dict):
        places += tuple(value[key] for key in _PLACE_KEYS if isinstance(value.get(key), int))
        for key, item in value.items():
            if _is_piece(key, item):
                yield (*path, key), places, value
            elif key not in _ARGUMENT_KEYS and key not in OPAQUE_KEYS:
                yield from _pieces(item, (*path, key), places)
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from _pieces(item, (*path, number), places)


def _marked_stream(events: list[Json], marker: ReplyMarker) -> list[Json]:
    """A secret may be spread over several events, so each text is put together before it is masked."""
    texts: dict[object, list[tuple[Json, str]]] = defaultdict(list)
    for event in events:
        data = event["data"]
        if isinstance(data, dict):
            data = {key: item for key, item in data.items() if key not in _PADDING}
        data = event["data"] = _marked(data, marker, "", False, skip_pieces=True)
        kind = str(data.get("type")) if isinstance(data, dict) else None
        for path, places, holder in _pieces(data):
            keys = tuple(key for key in path if isinstance(key, str))
            texts[kind, keys, places, holder.get("thought") is True].append((holder, keys[-1]))
    for pieces in texts.values():
        whole = "".join(holder[key] for holder, key in pieces)
        if (marked := marker.text(whole)) != whole:
            for holder, key in filter(lambda piece: piece[0][piece[1]], pieces):
                holder[key], marked = marked, ""
    return _without_logprobs(events) if marker.has_masked else events


def _only_piece(event: Json) -> tuple[Json, str] | None:
    found = [(holder, str(path[-1])) for path, _, holder in _pieces(event["data"])]
    return found[0] if len(found) == 1 else None


def _joined(events: list[Json]) -> list[Json]:
    joined: list[Json] = []
    last_frame, lengths = None, [0]
    for event in events:
        piece, frame = _only_piece(event), None
        if piece:
            frame = _frame(event, piece, len(lengths))
            if frame == last_frame and (first := _only_piece(joined[-1])):
                first[0][first[1]] += piece[0][piece[1]]
                lengths.append(len(piece[0][piece[1]]))
                joined[-1]["pieces"] = lengths
                continue
            frame, lengths = _frame(event, piece, 0), [len(piece[0][piece[1]])]
        joined.append(event)
        last_frame = frame
    return joined


def _frame(event: Json, piece: tuple[Json, str], place: int) -> bytes:
    """An event without its text, and counted as if it were the first of its run."""
    holder, key = piece
    text, holder[key] = holder[key], ""
    frame = orjson.dumps(_counted(event, lambda count: count - place))
    holder[key] = text
    return frame


def _counted(event: Json, change: Callable[[int], int]) -> Json:
    data = event["data"]
    if isinstance(data, dict) and isinstance(data.get(_COUNTER), int):
        return {**event, "data": {**data, _COUNTER: change(data[_COUNTER])}}
    return event


def _split(event: Json) -> Iterator[Json]:
    """Each event must be used before the next is asked for. The last has the rest, as a filled text may be longer."""
    piece = _only_piece(event) if "pieces" in event else None
    if not piece:
        yield event
        return
    holder, key = piece
    whole = holder[key]
    for place, (start, end) in enumerate(pairwise([0, *accumulate(event["pieces"][:-1]), len(whole)])):
        holder[key] = whole[start:end]
        yield _counted(event, place.__add__)

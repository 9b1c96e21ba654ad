"""A request as a cassette holds it: whether another one fits it, and where the two differ."""

import calendar
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import orjson

from tracegrade._shared.model_requests import ModelRequest
from tracegrade_scorers.replay.cassettes.marks import Marker, Values, canonical
from tracegrade_scorers.text import common_start

_HISTORIES = ("messages", "input", "contents", "chat_history")
# They say who asks or how the reply is sent, and the model never sees them.
_NOT_COMPARED = re.compile(
    r"(?i)user|safety_identifier|prompt_cache_key|stream_options|(session|trace|span|request|run|user|correlation)_?id"
)
_CLOCK = r"\d\d?:\d\d(?: ?[AaPp][Mm])?\b"
_SHOWN_BEFORE, _SHOWN_AFTER = 30, 60
_ABSENT = object()


@dataclass(frozen=True)
class Request:
    """Each field of the body is marked JSON, and a list is a tuple of that, so that repeated parts are stored once."""

    line: str
    fields: dict[str, str | tuple[str, ...]]

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def text(self) -> str:
        """Its marks are in the order in which a reply numbers them."""
        lines = [self.line]
        for name, field in sorted(self.fields.items()):
            lines += [f"{name}=", field] if isinstance(field, str) else [f"{name}[", *field]
        return "\n".join(lines)

    @property
    def parts(self) -> set[str]:
        return {part for field in self.fields.values() for part in ((field,) if isinstance(field, str) else field)}


class Sent(NamedTuple):
    request: Request
    values: Values


class Difference(NamedTuple):
    place: str
    recorded: str | None
    sent: str | None


def as_recorded(request: ModelRequest, marker: Marker) -> Sent:
    line = f"{request.method} {unquote(urlsplit(request.url).path)}"
    line, values = marker.part(orjson.dumps(line), "", False)
    behind = list(values)

    def marked(value: object, name: str) -> str:
        text, values = marker.part(orjson.dumps(value), name, name in _HISTORIES)
        behind.extend(values)
        return text

    fields: dict[str, str | tuple[str, ...]] = {}
    for name, value in sorted(_compared(request.body).items()):
        fields[name] = tuple(marked(item, name) for item in value) if isinstance(value, list) else marked(value, name)
    return Sent(Request(orjson.loads(line), fields), tuple(behind))


def _compared(body: bytes | None) -> dict[str, Any]:
    try:
        document = orjson.loads(body or b"{}")
        orjson.dumps(document)  # which refuses deeper nesting than reading does
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        document = None
    if not isinstance(document, dict):
        return {"sha256": hashlib.sha256(body or b"").hexdigest()}
    if isinstance(metadata := document.get("metadata"), dict):
        document["metadata"] = {key: item for key, item in metadata.items() if not _NOT_COMPARED.fullmatch(key)}
    return {key: item for key, item in document.items() if not _NOT_COMPARED.fullmatch(key)}


def values_if_fits(recorded: Request, recorded_at: datetime, sent: Sent, marker: Marker) -> Values | None:
    """What is now behind the marks of the recorded request. None if the two differ."""
    if recorded.key == sent.request.key:
        return sent.values
    if _shape(recorded) != _shape(sent.request):
        return None
    updated, is_old_mark = _with_patterns(recorded, marker)
    before, now = updated.text, sent.request.text
    today = datetime.now().astimezone()
    if before != now and _without_day(before, recorded_at, marker) != _without_day(now, today, marker):
        return None
    return tuple(value for value, is_old in zip(sent.values, is_old_mark, strict=True) if is_old)


def _shape(request: Request) -> dict[str, int]:
    return {name: -1 if isinstance(field, str) else len(field) for name, field in request.fields.items()}


def _with_patterns(recorded: Request, marker: Marker) -> tuple[Request, list[bool]]:
    is_old_mark: list[bool] = []

    def updated(part: str) -> str:
        text, values = marker.part_with_patterns(part)
        is_old_mark.extend(value is None for value in values)
        return text

    line = orjson.loads(updated(canonical(recorded.line)))
    return Request(line, _map_parts(recorded, updated)), is_old_mark


def _map_parts(request: Request, change: Callable[[str], str]) -> dict[str, str | tuple[str, ...]]:
    return {
        name: change(field) if isinstance(field, str) else tuple(map(change, field))
        for name, field in sorted(request.fields.items())
    }


def _without_day(text: str, moment: datetime, marker: Marker) -> str:
    """Many prompts say what day and time it is. Any other date is compared, and so is a time that the task states."""

    def today(found: re.Match[str]) -> str:
        return found[0].replace(found["day"], "[today]") if marker.is_written(found[0]) else "[today]"

    for day in {moment.date(), moment.astimezone(UTC).date()}:
        text = _spellings(day).sub(today, text)
    return text


@lru_cache(maxsize=64)
def _spellings(day: date) -> re.Pattern[str]:
    year, month, number = day.year, f"0?{day.month}", f"0?{day.day}"
    name = f"(?:{calendar.month_name[day.month]}|{calendar.month_abbr[day.month]})"
    weekday = f"(?:(?:{calendar.day_name[day.weekday()]}|{calendar.day_abbr[day.weekday()]}),? )?"
    forms = (
        f"{year}[-/]{month}[-/]{number}",
        f"(?:{number}[-/.]{month}|{month}/{number})[-/.]{year}",
        rf"{name} +{number}(?:st|nd|rd|th)?,? {year}|{name} +{number}(?= \[any:time\] {year})",
        f"{number}(?:st|nd|rd|th)? {name},? {year}",
    )
    spelled = f"(?P<day>{weekday}(?:{'|'.join(forms)}))"
    return re.compile(rf"(?<!\d)(?:{_CLOCK},? (?:on )?)?{spelled}(?!\d)(?:,? (?:at |- )?{_CLOCK})?")


def likeness(recorded: Request, sent: Request) -> tuple[bool, float]:
    ours, theirs = recorded.parts, sent.parts
    return recorded.line == sent.line, len(ours & theirs) / (len(ours | theirs) or 1)


def first_difference(recorded: Request, recorded_at: datetime, sent: Request, marker: Marker) -> Difference | None:
    if recorded.line != sent.line:
        return Difference("the path", recorded.line, sent.line)
    before = _body(_with_patterns(recorded, marker)[0], recorded_at, marker)
    return next(_differences("", before, _body(sent, datetime.now().astimezone(), marker)), None)


def _body(request: Request, moment: datetime, marker: Marker) -> dict[str, Any]:
    fields = _map_parts(request, lambda part: _without_day(part, moment, marker))
    return {
        name: orjson.loads(field if isinstance(field, str) else f"[{','.join(field)}]")
        for name, field in fields.items()
    }


def _differences(place: str, recorded: object, sent: object) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in dict.fromkeys((*recorded, *sent)):
            inner = f"{place}.{key}" if place else key
            yield from _differences(inner, recorded.get(key, _ABSENT), sent.get(key, _ABSENT))
    elif isinstance(recorded, list) and isinstance(sent, list):
        for number, pair in enumerate(zip_longest(recorded, sent, fillvalue=_ABSENT)):
            yield from _differences(f"{place}[{number}]", *pair)
    elif recorded != sent or type(recorded) is not type(sent):
        are_texts = isinstance(recorded, str) and isinstance(sent, str)
        texts = [None if one is _ABSENT else str(one) if are_texts else canonical(one) for one in (recorded, sent)]
        same = common_start(texts[0] or "", texts[1] or "")
        yield Difference(place, *(text and _around(text, same) for text in texts))


def _around(text: str, at: int) -> str:
    start, end = max(0, at - _SHOWN_BEFORE), at + _SHOWN_AFTER
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))

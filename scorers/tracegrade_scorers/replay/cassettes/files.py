"""One cassette: the recordings of a case, by iteration, and the file that holds them.

The format is a promise. A release reads every earlier version, and one that changes the format raises the number.
"""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from tracegrade._shared.atomic_files import write_atomically
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.masking import Masker, MaskRules, compiled_rules
from tracegrade._shared.model_requests import Purpose
from tracegrade._shared.text_files import MAX_TEXT_BYTES, read_text
from tracegrade_scorers.replay.cassettes.marks import canonical
from tracegrade_scorers.replay.cassettes.replies import Json
from tracegrade_scorers.replay.cassettes.requests import Request
from tracegrade_scorers.text import common_start

FORMAT_KEY, FORMAT_VERSION = "tracegrade_cassette", 1
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9](?:[a-z0-9_.=-]{0,78}[a-z0-9])?")
_LONGEST_IN_PLACE = 60
_AS_BEFORE = "@previous:"  # a list begins with this many items of the last call that had the same purpose
_REPEATED_IN_REPLIES = ("instructions", "tools")
_ON_LINES = ("parts", "iterations", "calls", "reply", "events")


@dataclass(eq=False, slots=True)
class Recording:
    purpose: Purpose
    request: Request
    reply: Json
    recorded_at: datetime
    duration_ms: float
    turn_ms: float | None = None  # on the last call that was recorded in a turn: how long the agent took for all of it


@dataclass
class Iteration:
    calls: list[Recording] = field(default_factory=list)
    usd: float | None = None  # what the run costs without recordings, with its judges
    duration_ms: float | None = None
    masks: MaskRules = ()


@dataclass
class Cassette:
    case: str | None
    iterations: dict[int, Iteration] = field(default_factory=dict)  # from 1


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _StoredEvent(_Stored):
    data: Any
    event: str = ""
    headers: dict[str, str] = {}
    pieces: list[int] = []


class _StoredReply(_Stored):
    status: int = Field(ge=200, le=599)
    content_type: str
    headers: dict[str, str] = {}
    document: Any = Field(None, alias="json")
    events: list[_StoredEvent] = []
    text: str = ""
    base64: str = ""

    @model_validator(mode="after")
    def _has_a_body(self) -> Self:
        if not self.model_fields_set & {"document", "events", "text", "base64"}:
            raise ValueError("it has no json, events, text or base64")
        return self


class _StoredCall(_Stored):
    purpose: Purpose
    recorded_at: AwareDatetime
    duration_ms: float = Field(ge=0)
    turn_ms: float | None = Field(None, ge=0)
    request: str
    body: dict[str, Any]
    reply: Json


class _StoredIteration(_Stored):
    usd: float | None = None
    duration_ms: float | None = None
    masks: MaskRules = ()
    calls: list[_StoredCall]


class _StoredCassette(_Stored):
    case: str | None
    parts: dict[str, Any]
    iterations: dict[int, _StoredIteration]


def file_name(name: str) -> str:
    """The same on every file system, also on one that ignores letter case."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    readable = re.sub(r"[^a-z0-9=]+", "-", name.lower()).strip("-")[:60]
    return f"{readable}-{_digest(name)}".lstrip("-")


def is_cassette(path: Path) -> bool:
    try:
        return f'"{FORMAT_KEY}"' in read_text(path)
    except TracegradeError:
        return False


def read_cassette(path: Path) -> Cassette:
    advice = "Restore it, or delete it and record it again."
    try:
        document = orjson.loads(read_text(path))
    except orjson.JSONDecodeError as error:
        raise TracegradeError(f"{path}, line {error.lineno}: not a cassette ({error.msg}). {advice}") from None
    version = document.get(FORMAT_KEY) if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise TracegradeError(f"{path}: not a cassette. Give the cassettes a folder of their own.")
    if version > FORMAT_VERSION:
        raise TracegradeError(
            f"{path}: a cassette of format {version}, but this release reads {FORMAT_VERSION}. Upgrade Tracegrade."
        )
    try:
        stored = _StoredCassette.model_validate(document)
        parts = {name: canonical(part) for name, part in stored.parts.items()}
        return Cassette(stored.case, {key: _iteration(one, parts) for key, one in stored.iterations.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'])) or 'a reply'}: {fault['msg']}"
    except KeyError as error:
        cause = f"a call refers to {error}, which is not there"
    except (ValueError, TypeError, re.error, TracegradeError) as error:
        cause = str(error)
    raise TracegradeError(f"{path}: a damaged cassette ({cause}). {advice}")


def _iteration(stored: _StoredIteration, parts: dict[str, str]) -> Iteration:
    def part(value: object) -> str:
        return parts[value[1:]] if isinstance(value, str) and value.startswith("@") else canonical(value)

    Masker(compiled_rules(stored.masks))  # raises for a rule that cannot be used
    calls: list[Recording] = []
    previous: dict[Purpose, Request] = {}
    for call in stored.calls:
        fields: dict[str, str | tuple[str, ...]] = {}
        for name, value in call.body.items():
            if not isinstance(value, list):
                fields[name] = part(value)
            elif value and str(value[0]).startswith(_AS_BEFORE):
                start = previous[call.purpose].fields[name][: int(value[0].removeprefix(_AS_BEFORE))]
                fields[name] = (*start, *map(part, value[1:]))
            else:
                fields[name] = tuple(map(part, value))
        _StoredReply.model_validate(call.reply)
        for holder, key in _repeated_in(call.reply):
            if isinstance(holder[key], dict) and "@" in holder[key]:
                holder[key] = orjson.loads(parts[holder[key]["@"]])
        request = previous[call.purpose] = Request(call.request, fields)
        calls.append(Recording(call.purpose, request, call.reply, call.recorded_at, call.duration_ms, call.turn_ms))
    return Iteration(calls, stored.usd, stored.duration_ms, stored.masks)


def write_cassette(cassette: Cassette, path: Path) -> None:
    """Whole or not at all. A cassette with no recording has no file."""
    parts: dict[str, str] = {}  # the name of each, by its text
    iterations = {str(key): _stored(one, parts) for key, one in sorted(cassette.iterations.items()) if one.calls}
    named = {name: orjson.Fragment(text) for text, name in parts.items()}
    document = {FORMAT_KEY: FORMAT_VERSION, "case": cassette.case, "parts": named, "iterations": iterations}
    contents = _laid_out(document, b"", True) + b"\n"
    if len(contents) > MAX_TEXT_BYTES:
        raise TracegradeError(f"{path}: the recordings are larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    if iterations:
        return write_atomically(path, contents)
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise TracegradeError(f"{path}: cannot be deleted ({error.strerror})") from None


def _stored(iteration: Iteration, parts: dict[str, str]) -> Json:
    def named(text: str, name: str) -> str:
        if text not in parts:
            value = orjson.loads(text)
            kind = (value.get("role") or value.get("type")) if isinstance(value, dict) else None
            parts[text] = f"{kind if isinstance(kind, str) and kind.isidentifier() else name}-{_digest(text)}"
        return parts[text]

    def part(text: str, name: str) -> object:
        is_short = len(text) <= _LONGEST_IN_PLACE and not text.startswith(('"@', "{"))
        return orjson.Fragment(text) if is_short else f"@{named(text, name)}"

    calls = []
    previous: dict[Purpose, Request] = {}
    for call in iteration.calls:
        body: Json = {}
        for name, value in sorted(call.request.fields.items()):
            if isinstance(value, str):
                body[name] = part(value, name)
                continue
            before = previous[call.purpose].fields.get(name) if call.purpose in previous else None
            same = common_start(before, value) if isinstance(before, tuple) else 0
            same *= same > 1
            body[name] = [f"{_AS_BEFORE}{same}"] * bool(same) + [part(item, name) for item in value[same:]]
        previous[call.purpose] = call.request
        reply = orjson.loads(orjson.dumps(call.reply))
        for holder, key in _repeated_in(reply):
            if len(text := canonical(holder[key])) > _LONGEST_IN_PLACE:
                holder[key] = {"@": named(text, key)}
        times = {"recorded_at": call.recorded_at, "duration_ms": call.duration_ms}
        times |= {} if call.turn_ms is None else {"turn_ms": call.turn_ms}
        calls.append({"purpose": call.purpose, **times, "request": call.request.line, "body": body, "reply": reply})
    masks = {"masks": iteration.masks} if iteration.masks else {}
    return {"usd": iteration.usd, "duration_ms": iteration.duration_ms, **masks, "calls": calls}


def _repeated_in(reply: Json) -> list[tuple[Json, str]]:
    """OpenAI's Responses API sends the instructions and the tools back, and three times in a stream."""
    streamed = (event["data"].get("response") for event in reply.get("events", ()) if isinstance(event["data"], dict))
    holders = [holder for holder in (reply.get("json"), *streamed) if isinstance(holder, dict)]
    return [(holder, key) for holder in holders for key in _REPEATED_IN_REPLIES if key in holder]


def _laid_out(value: Any, indent: bytes, is_on_lines: bool, name: str = "") -> bytes:
    """A line for each message, request, reply and event, so that a diff shows just those that changed."""
    if not (is_on_lines and value):
        return orjson.dumps(value)
    inner = indent + b" "
    if isinstance(value, list):
        return b"[\n%s\n%s]" % (b",\n".join(inner + _laid_out(item, inner, name == "calls") for item in value), indent)
    lines = (
        inner + orjson.dumps(key) + b": " + _laid_out(item, inner, name == "iterations" or key in _ON_LINES, key)
        for key, item in value.items()
    )
    return b"{\n%s\n%s}" % (b",\n".join(lines), indent)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

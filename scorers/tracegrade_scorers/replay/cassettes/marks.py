"""Puts marks in the place of what a recording must not hold, and of what differs from run to run.

A request has `[masked:email]` or `[any:time]`. Where its reply repeats such a value, the reply has `[masked:email:2]`,
which stands for whatever is behind the second mark of the request that it answers.
"""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import orjson

from tracegrade._shared.masking import Masker, MaskRules, compiled_rules

Values = tuple[str | None, ...]  # behind each mark of a text, in order. None where it came as a mark

# While a text is worked on, a mark's number is one private character, which no rule or pattern takes for digits.
_FIRST_TAG, _LAST_TAG = 0xF0000, 0x10FFFD
_TAGGED = re.compile(r"\[((?:masked|any):[a-z]+)([\U000f0000-\U0010fffd])?\]")
_NUMBERED = re.compile(r"(\[(?:masked|any):[a-z]+):(\d+)\]")
_SHORTEST_ECHO = 6  # a shorter value may be in a reply by chance
_DAY_SECONDS = 86_400
_CHANGING = re.compile(
    r"(?P<session>replay-[0-9a-f]{16})"
    r"|(?<![0-9a-fA-F])(?P<id>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{32})(?![0-9a-fA-F])"
    r"|(?<![\d:])(?P<time>(?:\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?|\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)"
    r"|(?<![\w.])(?P<epoch>[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?)(?!\w)"
)
_ID_KEYS = frozenset(("id", "tool_call_id", "call_id", "tool_use_id", "toolUseId"))
# Below these are a tool's own arguments or result, in which an `id` means something.
PAYLOAD_KEYS = frozenset(("input", "args", "arguments", "response", "json", "output", "data"))
OPAQUE_KEYS = frozenset(("signature", "thoughtSignature", "thought_signature", "encrypted_content", "embedding"))


class _Marking(Masker):
    def __init__(self, rules: Sequence[str | re.Pattern[str]], mark: Callable[[str, str], str]) -> None:
        super().__init__(rules)
        self._mark = mark

    def mark(self, label: str, hidden: object) -> str:
        text = hidden if isinstance(hidden, str) else json.dumps(hidden)
        return text if _TAGGED.fullmatch(text) else self._mark(f"masked:{label}", text)


class Marker:
    """For one task. An id or a time that is `written` in the task itself does not change, and so is compared."""

    def __init__(self, masks: MaskRules, ignored: Sequence[re.Pattern[str]], written: str) -> None:
        self._rules = compiled_rules(masks)
        self._keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY") and len(value) >= 12]
        self._ignored, self._written = ignored, written
        # Every call repeats the history and the tools.
        self.part = lru_cache(maxsize=512)(self._part)
        self.part_with_patterns = lru_cache(maxsize=512)(self._part_with_patterns)

    def _part(self, text: bytes, name: str, is_history: bool) -> tuple[str, Values]:
        """A part of a request as marked JSON, and what is behind its marks."""
        behind: list[str] = []
        mark = _collecting(behind)
        value = _map_texts(orjson.loads(text), lambda text: self._without_keys(text, mark))
        value = _Marking(self._rules, mark).mask_value(value, name)
        return _untagged(self._without_changing(value, mark, is_history), behind)

    def _part_with_patterns(self, text: str) -> tuple[str, Values]:
        """A recorded part as it would be recorded now, since a pattern may have been added."""
        behind: list[str] = []
        mark = _collecting(behind)
        return _untagged(_map_texts(orjson.loads(text), lambda text: self._without_ignored(text, mark)), behind)

    def is_written(self, text: str) -> bool:
        return text in self._written

    def for_reply(self, request_text: str, values: Values) -> "ReplyMarker":
        return ReplyMarker(self._rules, self._without_keys, request_text, values)

    def _without_keys(self, text: str, mark: Callable[[str, str], str]) -> str:
        for key in self._keys:
            text = text.replace(key, mark("masked:secret", key)) if key in text else text
        return text

    def _without_ignored(self, text: str, mark: Callable[[str, str], str]) -> str:
        for pattern in self._ignored:
            pieces, at = [], 0
            for found in (*_TAGGED.finditer(text), None):  # a pattern must not eat into a mark
                plain = text[at : found.start() if found else None]
                pieces += [
                    pattern.sub(lambda hit: hit[0] and mark("any:text", hit[0]), plain),
                    found[0] if found else "",
                ]
                at = found.end() if found else at
            text = "".join(pieces)
        return text

    def _without_changing(self, value: Any, mark: Callable[[str, str], str], has_ids: bool) -> Any:
        def marked(found: re.Match[str]) -> str:
            is_epoch = found.lastgroup == "epoch"
            if self.is_written(found[0]) or (is_epoch and abs(int(found[0][:10]) - time.time()) > _DAY_SECONDS):
                return found[0]
            return mark("any:time" if is_epoch else f"any:{found.lastgroup}", found[0])

        if isinstance(value, str):
            return _CHANGING.sub(marked, self._without_ignored(value, mark))
        if isinstance(value, list):
            return [self._without_changing(item, mark, has_ids) for item in value]
        if isinstance(value, dict):
            return {
                key: mark("any:id", item)
                if has_ids and key in _ID_KEYS and isinstance(item, str)
                else self._without_changing(item, mark, has_ids and key not in PAYLOAD_KEYS)
                for key, item in value.items()
            }
        if (
            isinstance(value, int | float)
            and value > 10**9
            and (text := _CHANGING.sub(marked, str(value))) != str(value)
        ):
            return text
        return value


class ReplyMarker:
    def __init__(
        self,
        rules: Sequence[str | re.Pattern[str]],
        without_keys: Callable[[str, Callable[[str, str], str]], str],
        request_text: str,
        values: Values,
    ) -> None:
        self.has_masked = False
        self.has_lost_text = False  # something was masked that a replay cannot put back
        self._request_text, self._without_keys = request_text, without_keys
        self._masker = _Marking(rules, self._mark)
        self._marks: dict[str, str] = {}
        for place, (found, value) in enumerate(zip(_TAGGED.finditer(request_text), values, strict=True)):
            if value:
                self._marks.setdefault(value, _tagged(found[1], place))
        self._echoes = sorted((value for value in self._marks if len(value) >= _SHORTEST_ECHO), key=len, reverse=True)

    def text(self, text: str, name: str = "") -> str:
        """`name` is its key among a tool's arguments."""
        for value in self._echoes:
            if value in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", self._marks[value], text)
        text = str(self._masker.mask_value(self._without_keys(text, self._mark), name))
        self.has_masked |= "[masked:" in text
        return _TAGGED.sub(lambda found: f"[{found[1]}:{_place(found) + 1}]" if found[2] else found[0], text)

    def _mark(self, label: str, hidden: str) -> str:
        if hidden in self._marks:
            return self._marks[hidden]
        if len(hidden) >= _SHORTEST_ECHO and orjson.dumps(hidden).decode()[1:-1] in self._request_text:
            return hidden  # the rules leave it readable in the request, so a mark would only spoil the replay
        self.has_lost_text = True
        return f"[{label}]"


def filled(text: str, values: Values) -> str:
    """A recorded reply's text, with the values of the request that it answers now."""
    if "[masked:" not in text and "[any:" not in text:
        return text
    is_json = text.lstrip().startswith('{"')

    def value_of(found: re.Match[str]) -> str:
        value = values[int(found[2]) - 1] if 0 < int(found[2]) <= len(values) else None
        if value is None:
            return f"{found[1]}]"
        return json.dumps(value, ensure_ascii=False)[1:-1] if is_json else value

    return _NUMBERED.sub(value_of, text)


def _tagged(label: str, place: int) -> str:
    return f"[{label}{chr(_FIRST_TAG + place) if _FIRST_TAG + place <= _LAST_TAG else ''}]"


def _place(found: re.Match[str]) -> int:
    return ord(found[2]) - _FIRST_TAG


def _collecting(behind: list[str]) -> Callable[[str, str], str]:
    def mark(label: str, value: str) -> str:
        behind.append(value)
        return _tagged(label, len(behind) - 1)

    return mark


def _untagged(value: object, behind: Sequence[str]) -> tuple[str, Values]:
    values: list[str | None] = []

    def plain(found: re.Match[str]) -> str:
        values.append(behind[_place(found)] if found[2] and _place(found) < len(behind) else None)
        return f"[{found[1]}]"

    return _TAGGED.sub(plain, canonical(value)), tuple(values)


def canonical(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value

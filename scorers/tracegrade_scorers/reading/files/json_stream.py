"""Splits JSON text of any size into documents that fit in memory, each with its line number."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from tracegrade_scorers.text import without_lone_surrogates

MAX_VALUE_CHARS = 512 * 2**20
_CHUNK_CHARS = 2**20
_SPACE = re.compile(r"[ \t\r\n\ufeff\x1e]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Lists that make a file large, with the keys that must have come before for their items to be read alone.
_LONG_LISTS = {
    "resourceSpans": (),
    "resourceLogs": (),
    "batches": (),
    "data": (),
    "simulations": ("info", "tasks"),
    "samples": ("eval",),
}


class JsonStream:
    """Takes one value, a list, or several values one after another. Raises ValueError; `line` is then the place."""

    def __init__(self, text: TextIO, *, skip_prose: bool = False) -> None:
        self.line = 1
        self._text = text
        self._skip_prose = skip_prose
        self._buffer = ""
        self._at = 0
        self._counted = 0
        self._lines_ahead = 0  # in text that has left the buffer since `line` was set
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def documents(self) -> Iterator[Any]:
        """Objects and lists. An empty list follows the items of each list at the top, to mark its end."""
        while opening := self._next_character():
            if self._skip_prose and not self._at_printed_object():
                self._skip_line()
            elif opening == "{":
                yield from self._object()
            elif opening == "[":
                for _ in self._members("]"):
                    yield from self._object() if self._next_character() == "{" else [self._value()]
                yield []
            else:
                raise self._fault("expected a JSON object or list")

    def _object(self) -> Iterator[dict[str, Any]]:
        """An object with a long list comes as several objects of the same shape, each with one item."""
        fields: dict[str, Any] = {}
        split = False
        self._count_lines()
        for _ in self._members("}"):
            if self._next_character() != '"':
                raise self._fault("expected a key in double quotes")
            key = self._value()
            self._expect(":")
            if self._next_character() == "[" and key in _LONG_LISTS and all(k in fields for k in _LONG_LISTS[key]):
                split = True
                for _ in self._members("]"):
                    self._next_character()
                    self._count_lines()
                    yield {**fields, key: [self._value()]}
            else:
                fields[key] = self._value()
        if not split:
            yield fields

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        while self._next_character() != closing:
            yield
            if self._next_character() != closing:
                self._expect(",")
        self._at += 1

    def _value(self) -> Any:
        self._next_character()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if cut_short and self._read_more():
                    continue
                self._at = error.pos
                raise self._fault(error.msg.removesuffix(" starting at").lower()) from error
            except RecursionError as error:
                raise self._fault("nested too deeply") from error
            if end > len(self._buffer) - 3 and self._read_more():  # a number may go on in the next chunk
                continue
            if _SURROGATE_ESCAPE.search(self._buffer, self._at, end):
                value = without_lone_surrogates(value)
            self._at = end
            return value

    def _expect(self, character: str) -> None:
        if self._next_character() != character:
            raise self._fault(f"expected '{character}'")
        self._at += 1

    def _next_character(self) -> str:
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _at_printed_object(self) -> bool:
        if len(self._buffer) - self._at < 16:
            self._read_more()
        return self._buffer.startswith(('{\n    "name"', '{\n    "body"'), self._at)

    def _skip_line(self) -> None:
        while (end := self._buffer.find("\n", self._at)) < 0:
            self._at = len(self._buffer)
            if not self._read_more():
                return
        self._at = end

    def _read_more(self) -> bool:
        waiting = len(self._buffer) - self._at
        if waiting > MAX_VALUE_CHARS:
            raise self._fault(f"one value is larger than the limit of {MAX_VALUE_CHARS // 2**20} MiB")
        chunk = self._text.read(max(_CHUNK_CHARS, 2 * waiting))
        if chunk:
            self._counted -= self._at
            if self._counted < 0:
                self._lines_ahead += self._buffer.count("\n", self._at + self._counted, self._at)
                self._counted = 0
            self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return bool(chunk)

    def _count_lines(self) -> None:
        self.line += self._lines_ahead + self._buffer.count("\n", self._counted, self._at)
        self._lines_ahead, self._counted = 0, self._at

    def _fault(self, cause: str) -> ValueError:
        self._count_lines()
        at_end = not self._buffer[self._at :].strip()
        return ValueError("not valid JSON: the file is cut short" if at_end else f"not valid JSON: {cause}")

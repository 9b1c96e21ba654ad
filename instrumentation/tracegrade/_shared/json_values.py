"""Turns any Python value into JSON text of a bounded size, without raising."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath

import orjson

_MAX_DEPTH = 24
_MAX_NODES = 20_000
_MARK_ROOM = 32


def to_json(value: object, *, sort: bool = False) -> str:
    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_SORT_KEYS if sort else orjson.OPT_NON_STR_KEYS
    try:
        return orjson.dumps(value, json_form, options).decode()
    except Exception:  # cycles, lone surrogates, integers over 64 bits, odd keys
        return orjson.dumps(_plain(value, (), [_MAX_NODES]), option=options).decode()


def to_text(value: object) -> str:
    """A string as it is, anything else as JSON."""
    return valid_unicode(value) if isinstance(value, str) else to_json(value)


def valid_unicode(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…[cut {len(text) - limit} characters]"


def shrink(value: object, budget: int) -> object:
    """Parsed JSON of about `budget` characters at most. It keeps its shape, and every cut is marked."""
    if isinstance(value, str):
        return cut(value, max(budget, _MARK_ROOM))
    if not isinstance(value, dict | list):
        return value
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    kept: dict[object, object] = {}
    for key, item in entries:
        if budget <= 0:
            kept["…"] = f"…[cut {len(value) - len(kept)} items]"
            break
        # One long value leaves room for the short ones after it.
        item = shrink(item, budget - min(budget // 4, 64 * (len(value) - len(kept) - 1)))
        key = cut(key, 200) if isinstance(key, str) else key
        kept[key] = item
        budget -= len(to_json(item)) + len(str(key)) + 4
    return kept if isinstance(value, dict) else list(kept.values())


def json_form(value: object) -> object:
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            return f"<{len(value)} bytes>"
        if isinstance(value, Decimal | PurePath):
            return str(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, tuple):
            return list(value)
        if hasattr(type(value), "model_dump"):
            return value.model_dump(exclude_none=True, warnings=False)  # type: ignore[attr-defined]
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(type(value), "dtype") and getattr(value, "size", _MAX_NODES) < _MAX_NODES:
            return value.tolist()  # type: ignore[attr-defined]
        return valid_unicode(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"


def result_form(value: object) -> object:
    """A result with no JSON form reaches the model as its `str`. Its `repr` may differ each time, as by an id."""
    has_own_text = type(value).__str__ is not object.__str__
    with suppress(Exception):
        if has_own_text and not isinstance(value, str | bytes | bytearray | date | time | BaseException):
            return str(value) if json_form(value) == repr(value) else value
    return value


def _plain(value: object, parents: tuple[int, ...], nodes_left: list[int]) -> object:
    nodes_left[0] -= 1
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return valid_unicode(str.__str__(value))
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        bits = value.bit_length()
        return int(value) if bits < 64 else str(value) if bits < 4000 else f"<integer of {bits} bits>"
    if id(value) in parents:
        return "<cycle>"
    if len(parents) >= _MAX_DEPTH or nodes_left[0] <= 0:
        return "…[cut]"
    parents = (*parents, id(value))
    try:
        if isinstance(value, dict):
            return {
                to_text(_plain(key, parents, nodes_left)): _plain(item, parents, nodes_left)
                for key, item in islice(value.items(), nodes_left[0] + 1)
            }
        if isinstance(value, list):
            return [_plain(item, parents, nodes_left) for item in value[: nodes_left[0] + 1]]
        return _plain(json_form(value), parents, nodes_left)
    except Exception:
        return f"<{type(value).__name__}>"

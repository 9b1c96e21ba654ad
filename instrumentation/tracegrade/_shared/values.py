"""Tolerant readers for attribute text and for other libraries' values, which may hold anything."""

import ast
import json
import math
import warnings
from collections.abc import Mapping
from typing import Any

import orjson

from tracegrade._shared.json_values import json_form, to_json

MAX_DEPTH = 100
MAX_COUNT = 10**10  # no call has more tokens; a larger figure is damage, and so unknown
_MAX_LITERAL_CHARS = 200_000


def parsed(value: Any) -> Any:
    """The object or list that a text holds as JSON; anything else as it is."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    return decoded(value)


def decoded(text: str | None) -> Any:
    """The JSON value that a text holds, or the text itself."""
    if not text:
        return text
    try:
        value = orjson.loads(text)
    except ValueError:
        if "NaN" not in text and "Infinity" not in text:
            return text
        try:
            value = orjson.loads(orjson.dumps(json.loads(text)))
        except (ValueError, TypeError, RecursionError):
            return text
    return value


def shallow(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether recursive code can safely walk the value."""
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list):
        return True
    return depth > 0 and all(shallow(item, depth - 1) for item in value)


def literal(text: str | None) -> Any:
    """The JSON-like value that a Python `repr` spells, or None."""
    if not text or len(text) > _MAX_LITERAL_CHARS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return orjson.loads(orjson.dumps(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def as_dict(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def fields_of(value: Any) -> dict[str, Any]:
    """The keys of a mapping or the attributes of an object, such as a provider SDK's model. Empty for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    return {**getattr(value, "__dict__", {}), **(getattr(value, "__pydantic_extra__", None) or {})}


def as_list(value: Any) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else []


def as_name(value: Any) -> str | None:
    return value if value and isinstance(value, str) else None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, json_form).decode()
    except TypeError:  # an integer past 64 bits, or nesting past the library's limit
        if not shallow(value):
            return "[nested too deeply]"
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError):  # it holds objects that are no JSON
        return to_json(value)


def as_amount(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and 0 <= number <= MAX_COUNT else None


def as_count(value: Any) -> int | None:
    number = as_amount(value)
    return None if number is None else int(number)


def first(mapping: Any, *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        value = mapping.get(key)
        if value is not None and value != "":
            return value
    return None


def dig(value: Any, *path: str | int) -> Any:
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and value else None
    return value

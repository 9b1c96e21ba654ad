"""Compares text and arguments as a person would."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.text import fold

_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def has_words(folded_text: str, words: str) -> bool:
    return _whole_words(words).search(folded_text) is not None


@lru_cache(maxsize=4096)
def _whole_words(words: str) -> re.Pattern[str]:
    """An underscore separates words, and "21" is not found in "21.5" or "1,21"."""
    folded = fold(words)
    if _UNSPACED_SCRIPT.search(folded):
        return re.compile(re.escape(folded))
    before = r"(?<![^\W_])" * folded[:1].isalnum() + r"(?<!\d[.,])" * folded[:1].isdigit()
    after = r"(?![^\W_])" * folded[-1:].isalnum() + r"(?![.,]\d*[1-9])" * folded[-1:].isdigit()
    return re.compile(before + re.escape(folded) + after)


def arguments_fit(wanted: dict[str, Any], actual: object) -> bool:
    """Whether the wanted arguments are among the call's, or among those of an object that wraps them."""
    if not isinstance(actual, dict):
        return all(map(_is_ignored, wanted.values()))
    if _fits(wanted, actual):
        return True
    return wanted.keys().isdisjoint(actual) and any(
        arguments_fit(wanted, inner) for inner in actual.values() if isinstance(inner, dict)
    )


def _fits(wanted: Any, actual: Any) -> bool:
    if isinstance(wanted, str):
        return wanted == actual or (isinstance(actual, str) and caseless(wanted) == caseless(actual))
    if isinstance(wanted, list):
        return isinstance(actual, list | tuple) and len(wanted) == len(actual) and all(map(_fits, wanted, actual))
    if not isinstance(wanted, dict):
        return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)
    if "$regex" in wanted:
        return actual is not None and bool(re.search(wanted["$regex"], unicodedata.normalize("NFC", str(actual))))
    if "$approx" in wanted:
        margin = wanted.get("tolerance", 0) + 1e-9 * max(1, abs(wanted["$approx"]))
        return _is_number(actual) and bool(abs(actual - wanted["$approx"]) <= margin)
    if _is_ignored(wanted):
        return True
    return isinstance(actual, dict) and all(
        _fits(item, actual[key]) if key in actual else _is_ignored(item) for key, item in wanted.items()
    )


def differences(wanted: Any, actual: Any, place: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The innermost places where arguments do not fit, each with the wanted and the actual value."""
    if _fits(wanted, actual):
        return
    if isinstance(wanted, dict) and isinstance(actual, dict) and not wanted.keys() & {"$regex", "$approx"}:
        for key, item in wanted.items():
            yield from differences(item, actual.get(key), f"{place}.{key}".lstrip("."))
    elif isinstance(wanted, list) and isinstance(actual, list) and len(wanted) == len(actual):
        for position, pair in enumerate(zip(wanted, actual, strict=True)):
            yield from differences(*pair, f"{place}[{position}]")
    else:
        yield place or "arguments", wanted, actual


def _is_ignored(wanted: object) -> bool:
    return isinstance(wanted, dict) and "$ignore" in wanted


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def check_matchers(wanted: object) -> None:
    """Raises ValueError for a matcher that could never be applied."""
    if isinstance(wanted, list):
        for item in wanted:
            check_matchers(item)
    elif isinstance(wanted, dict):
        if "$regex" in wanted:
            check_regex(wanted["$regex"])
        elif "$approx" in wanted:
            if not all(map(_is_number, wanted.values())) or wanted.keys() - {"$approx", "tolerance"}:
                raise ValueError('write a tolerance as {"$approx": 100, "tolerance": 0.5}')
        else:
            check_matchers(list(wanted.values()))


def check_regex(pattern: Any) -> Any:
    try:
        re.compile(pattern)
    except (re.error, TypeError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern

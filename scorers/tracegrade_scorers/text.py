"""Text as a person would compare it."""

import json
import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def fold(text: str) -> str:
    """Without letter case, accents or runs of white space."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(text.casefold().split())


def words_in(text: str) -> list[str]:
    """Split at white space and ASCII punctuation, which is several times quicker than a regular expression."""
    return text.encode(errors="replace").translate(_PUNCTUATION_TO_SPACE).decode().split()


def leaf_texts(value: object) -> Iterator[str]:
    """The values inside nested arguments, without their keys."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from leaf_texts(item)
    elif value is not None:
        yield str(value)


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of `issue_refund`, `issueRefund` or `shop.issue-refund`, folded."""
    return tuple(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def without_lone_surrogates(document: object) -> Any:
    """JSON can hold half of an emoji, as JavaScript's `slice` leaves it, and UTF-8 cannot. It becomes `?`."""
    return json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def common_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many characters, or other items, are equal at their start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (left, right) in pairs if left != right), min(len(one), len(other)))

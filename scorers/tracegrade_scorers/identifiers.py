"""Finds what looks like an order number, a booking code or another reference in a text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# A word of five characters or more that has a digit, or begins with five capitals.
_CANDIDATE = re.compile(
    r"(?<![\w-])(?=[A-Za-z_-]{0,40}\d|[A-Z]{5})[A-Za-z\d][A-Za-z\d_-]{3,78}[A-Za-z\d](?!\w|[.,:]\d)"
)
_CODE_BLOCK = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_DATE_OR_RANGE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:T\d*Z?)?)?|\d\d?-\d\d?-\d{2,4}|\d{1,4}-\d{1,4}")
_QUANTITY = re.compile(r"\d+(?:[-x]\d+)*(?:-?[A-Za-z]{1,3}|(?:-?[A-Za-z][a-z]+)+)|\d+-[A-Z][a-z]+")  # 512GB, 14-day
_STANDARD_OR_SIZE = re.compile(r"(?:ISO|IEC|IEEE|RFC|PEP|CVE|CWE|RSA|ERC)-?[\d-]+|\d+(?:x\d+)+")
_DIGITS = re.compile(r"\d+")
_SEPARATORS = re.compile(r"[\W_]+")
_PART = re.compile(r"[^\W_]*\d[^\W_]*")
# The words that announce one, in English and Spanish, and what may stand between them and it.
_ANNOUNCED = re.compile(
    r"""(?ix) (?: \#
    | (?:\b|_) (?: ids? | identifi\w+ | numbers? | no\. | codes? | ref | reference | confirmation | ticket | case
        | order | booking | reservation | tracking | invoice | receipt | transaction | locator | pnr | rma | claim
        | n[uú]mero | n[º°] | c[oó]digo | referencia | localizador | pedido | reserva | factura | expediente | caso
        | confirmaci[oó]n | seguimiento | justificante | incidencia | transacci[oó]n | folio )
        (?: \s+ (?:for|of|de|del|para) (?:\s+[^\W\d]+){1,3} )?
        (?: [\s:*`"'=(«]+ (?:is|was|es|will\s+be|ser[aá]|now) )* [\s:*`"'=(«]* ) $"""
)
_AROUND_WORDS = ".,:;!?*#$()[]\"'`"
_LOOK_BACK = 60
_SHORTEST_PART = 4


class Identifier(NamedTuple):
    text: str
    start: int


def identifiers_in(text: str) -> Iterator[Identifier]:
    """Some are known by their shape. Plain numbers, capitals and names such as `SHA256` count only if announced."""
    if "```" in text:
        text = _CODE_BLOCK.sub(lambda block: " " * len(block[0]), text)
    for found in _CANDIDATE.finditer(text):
        word, start = found[0], found.start()
        if _DATE_OR_RANGE.fullmatch(word) or _STANDARD_OR_SIZE.fullmatch(word):
            continue
        if _has_the_shape(word) or (_may_be_one(word) and _ANNOUNCED.search(text[max(0, start - _LOOK_BACK) : start])):
            yield Identifier(word, start)


def may_have_identifiers_beyond(text: str, given: str) -> bool:
    """A quick first look, since nearly every reply only repeats what it was given."""
    suspects = {piece for piece in text.split() if len(piece) > 4 and (not piece.isalpha() or piece.isupper())}
    for piece in suspects:
        word = piece.strip(_AROUND_WORDS)
        if len(word) > 4 and (not word.isalpha() or word.isupper()) and word not in given and _CANDIDATE.search(word):
            return True
    return False


def _has_the_shape(word: str) -> bool:
    numbers = _DIGITS.findall(word)
    if not numbers or word.replace("-", "").isdigit() or _QUANTITY.fullmatch(word):
        return False
    longest = max(map(len, numbers))
    mixed = len(word) >= 6 and any(len(_DIGITS.findall(part)) > 1 for part in _SEPARATORS.split(word))
    return longest >= 5 or mixed or (longest == 4 and word.isupper() and not _is_year(max(numbers, key=len)))


def _may_be_one(word: str) -> bool:
    """Capitals alone are a code only if they cannot be pronounced, since `Order SHIPPED` announces nothing."""
    return any(map(str.isdigit, word)) or bool(word.isalpha() and re.search("[^AEIOUY]{4}|Q[^U]", word))


def _is_year(number: str) -> bool:
    return number.startswith(("19", "20"))


def plain(identifier: str) -> str:
    """The same for `#W-123` and `w123`."""
    return _SEPARATORS.sub("", identifier).casefold()


def absent_from(texts: Iterable[str], identifiers: Iterable[str]) -> list[str]:
    """One that was given in another letter case, with other separators or without its prefix is not absent."""
    absent, searched = list(identifiers), []
    for text in texts:
        if not (absent := [each for each in absent if each not in text]):
            return []
        searched.append(text)
    given = " ".join(searched).casefold()
    absent = [each for each in absent if not _has_parts(given, each.casefold())]
    return [each for each in absent if not _spaced(each).search(given)]


def _has_parts(given: str, identifier: str) -> bool:
    parts = _PART.findall(identifier) or [identifier]
    if max(map(len, parts)) < _SHORTEST_PART:
        return False
    # Where its only number was given, the agent may have added the prefix that the tool asks for.
    if len(numbers := _DIGITS.findall(identifier)) == 1 and len(numbers[0]) > _SHORTEST_PART:
        parts = numbers
    return all(part in given and re.search(rf"(?<!\d){re.escape(part)}(?!\d)", given) for part in parts)


def _spaced(identifier: str) -> re.Pattern[str]:
    return re.compile(r"[\W_]{0,2}".join(map(re.escape, plain(identifier))))

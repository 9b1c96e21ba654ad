"""Text for a terminal: with no control characters, and within what its encoding can write."""

import codecs
import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_IN_ASCII = dict(zip("≥≤→×–·…◀▲“”", [">=", "<=", "->", "x", "-", "-", "...", "<", "^", '"', '"'], strict=True))
PLAIN_SIGNS = "tracegrade.plain_signs"  # an error handler for encoding


def printable(text: str) -> str:
    """Spell out control characters. Give the result to Rich as `Text`, never as markup."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 100) -> str:
    """Printable text on a single line of at most `width` characters."""
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def for_encoding(text: str, encoding: str) -> str:
    return text.encode(encoding, PLAIN_SIGNS).decode(encoding)


def _plain_signs(error: UnicodeError) -> tuple[str, int]:
    """A log on Windows has no "≥", and "? 85%" would not say which way a gate bounds."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_IN_ASCII.get(sign, "?") for sign in error.object[error.start : error.end]), error.end


codecs.register_error(PLAIN_SIGNS, _plain_signs)

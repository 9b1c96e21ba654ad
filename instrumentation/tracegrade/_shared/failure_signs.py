"""What a failed tool result looks like, for the readers and for the instrumentation.

The readers decide, with their config. Where they will not see a result whole (it is not captured, or is masked or cut),
the instrumentation tests it for each sign that it knows and records only yes or no: the result's *sign checks*.
"""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from tracegrade._shared.messages import ToolResult
from tracegrade._shared.values import as_dict, as_text, first, literal

DEFAULT_PREFIXES = (
    "Error",
    "ERROR",
    "error:",
    "An error occurred",  # the Agents SDK and Semantic Kernel
    "Execution error in",  # DSPy
    "Failed to invoke Tool",  # Haystack
    "Tool execution failed",  # CAMEL
    "Tool call failed",
    "Traceback (most recent call last)",
)
# Not "status=failed", which is also how a tool that worked reports a failed payment.
DEFAULT_KEYS = ("error", "status=error", "success=false", "ok=false")
_CAUSE_KEYS = ("error_message", "errorMessage", "error", "message", "reason", "detail")
_OWN_FLAG = "flag"  # what the result says of itself, as in {"isError": true}


@dataclass(frozen=True, slots=True)
class Sign:
    kind: str  # "prefix", "key" or "pattern"
    text: str
    id: str = field(init=False, compare=False)  # not the text: a prefix that matches is part of the result
    initial: str = field(init=False, compare=False)  # the character that such a result begins with; empty for any

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", f"{zlib.crc32(f'{self.kind}:{self.text}'.encode()):08x}")
        object.__setattr__(self, "initial", {"prefix": self.text[:1], "key": "{"}.get(self.kind, ""))

    def cause_in(self, result: str) -> str | None:
        """The part of the result that says what went wrong. None if it does not show this sign."""
        if self.kind == "prefix":
            return result if result.lstrip().startswith(self.text) else None
        if self.kind == "pattern":
            return result if re.search(self.text, result) else None
        key, has_value, value = self.text.partition("=")
        if key not in result or not result.lstrip().startswith("{"):
            return None
        fields = as_dict(result) or as_dict(literal(result))
        cause = fields.get(self.text)
        if has_value and not cause and key in fields and as_text(fields[key]).lower() == value.lower():
            cause = first(fields, *_CAUSE_KEYS) or True
        return None if not cause else result if cause is True else as_text(cause)


@lru_cache(maxsize=1024)
def signs_of(
    prefixes: tuple[str, ...] = (), keys: tuple[str, ...] = (), patterns: tuple[str, ...] = ()
) -> tuple[Sign, ...]:
    kinds = {"prefix": prefixes, "key": keys, "pattern": patterns}
    return tuple(Sign(kind, text) for kind, texts in kinds.items() for text in texts)


DEFAULT_SIGNS = signs_of(DEFAULT_PREFIXES, DEFAULT_KEYS)


def check_signs(result: ToolResult, signs: Iterable[Sign]) -> str:
    """As in "1a2b3c4d=n 5e6f7a8b=y"."""
    found = {sign.id: sign.cause_in(result.text or "") is not None for sign in signs}
    if result.failed is not None:
        found[_OWN_FLAG] = result.failed
    return " ".join(f"{name}={'y' if shown else 'n'}" for name, shown in found.items())


def checked(sign_checks: str, name: str = _OWN_FLAG) -> bool | None:
    """What the instrumentation found for the sign with this id. None if it did not look for it."""
    return True if f"{name}=y" in sign_checks else False if f"{name}=n" in sign_checks else None


def failure_in(result: ToolResult, signs: Iterable[Sign]) -> str | None:
    """None if the result shows none of the signs; else the cause, which is empty where the content is hidden."""
    text = result.text or ""
    initial = text.lstrip()[:1]
    for sign in signs:
        if sign.initial != initial and sign.initial and not result.sign_checks:
            continue
        found = checked(result.sign_checks, sign.id) if result.sign_checks else None
        if found is not False and (cause := sign.cause_in(text)) is not None:
            return cause
        if found:
            return text
    return None

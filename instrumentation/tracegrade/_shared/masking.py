"""Finds secrets and personal data in text. JSON stays valid JSON."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from tracegrade._shared.errors import TracegradeError

# Rules as JSON can carry them: a name, or a pattern with its flags.
MaskRules = tuple[str | tuple[str, int], ...]

# Whole names or endings, so that `max_tokens`, `next_page_token` and `secretary` stay readable.
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?<![a-z])pwd|contrase(?:ñ|n)a|secret|credentials?|authorization|cookie"
    r"|(?:api|secret|private|access)[_ -]?key"
    r"|(?:access|auth|api|bearer|refresh|session|secret|bot|github|slack|(?<![a-z])id)[_-]?token|(?<![\w-])token)"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAME}|password[_-]?(?:hash|confirm\w*|\d))$", re.IGNORECASE)
_FORGE_PREFIXES = ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "hf_")
_LONG_NUMBER = re.compile(r"\d(?:\d{6}|(?:[ .()-]{0,2}\d){7})")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NAME_HINTS = ("pass", "pwd", "contrase", "secret", "credential", "authorization", "cookie", "key", "token")


@dataclass(frozen=True, slots=True)
class _Rule:
    label: str
    pattern: re.Pattern[str]
    # Lower-case text that every match holds. Looking for it is many times quicker than the pattern.
    hints: tuple[str, ...] = ("",)
    confirm: Callable[[str], bool] | None = None
    # For hints that are everyday words: what must follow one, for the slow pattern to be worth running.
    after_hint: str = ""
    is_number: bool = False  # its hint is a long run of digits

    def may_match(self, lowered: str) -> bool:
        if self.is_number:
            return _has_long_number(lowered)
        return any(
            hint in lowered and (not self.after_hint or re.search(hint + self.after_hint, lowered))
            for hint in self.hints
        )

    def replace(self, mark: Callable[[str, object], str], match: re.Match[str]) -> str:
        if self.confirm and not self.confirm(match.group()):
            return match.group()
        kept = match.groupdict().get("keep") or ""
        return kept + mark(self.label, match.group().removeprefix(kept))


def _has_long_number(text: str) -> bool:
    """Seven digits in a row, or eight with separators. Bytes are many times quicker, but know only ASCII's digits."""
    if not text.isascii():
        return _LONG_NUMBER.search(text) is not None
    zeros = text.encode().translate(_DIGITS_AS_ZEROS)
    return zeros.find(b"0" * 7) >= 0 or zeros.translate(None, b" .()-").find(b"0" * 8) >= 0


def _luhn(text: str) -> bool:
    digits = [int(character) for character in reversed(text) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _secret(pattern: str, *hints: str, after_hint: str = "") -> _Rule:
    return _Rule("secret", re.compile(pattern), hints, after_hint=after_hint)


def _number(label: str, pattern: str, confirm: Callable[[str], bool] | None = None) -> _Rule:
    return _Rule(label, re.compile(pattern), (), confirm, is_number=True)


_SECRET_RULES = (
    _secret(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)", "-----begin"),
    _secret(r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|gsk_|tgk_|xai-)[\w-]{16,}", "sk-", "k_", "xai-"),
    _secret(r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_)[\w-]{20,}", *_FORGE_PREFIXES),
    _secret(r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|xox[abeprs]-[\w-]{10,})", "akia", "asia", "aiza", "xox"),
    _secret(r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*", "eyj"),
    _secret(r"(?i)(?P<keep>\bbearer\s+)(?=[a-z]{0,19}[\d._~+/=-]\w|[a-z]{20})[\w.~+/=-]{8,}", "bearer"),
    _secret(r"(?P<keep>://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)", "://"),
    # A key in the query of a model's URL, which the HTTP clients quote in their errors.
    _secret(
        r"(?P<keep>(?:[a-z]Content|/completions|/responses|/messages|/embeddings)\?(?:[\w.=%-]{1,80}&){0,8}?"
        r"(?:key|code|sig)=)(?!\[masked:)[\w.%~+/=-]+",
        "key=",
        "code=",
        "sig=",
    ),
    _secret(
        rf"""(?i)(?P<keep>{_SECRET_NAME}\\?["']?[ \t]{{0,3}}[:=][ \t]{{0,3}}(?:\\?(?P<quote>["']))?"""
        r"""(?:(?:basic|bearer) )?+)(?!\[masked:)(?(quote)(?:(?!\\?(?P=quote)).){1,500}|[^\s"'&,;{\[]+)""",
        *_NAME_HINTS,
        after_hint=r"""\w{0,6}\\?["']?[ \t]{0,3}[:=]""",
    ),
)

PERSONAL_RULES = {
    "email": _Rule("email", re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"), ("@",)),
    "iban": _number("iban", r"\b[A-Z]{2}\d{2}(?:[ -]?[A-Z0-9]{4}){3,7}(?:[ -]?\d{1,3})?\b"),
    "card": _number("card", r"(?<![\w.-])[2-6](?:[ -]?\d){12,18}(?![\w-])", _luhn),
    "dni": _number("dni", r"(?i)\b(?:\d{2}\.?\d{3}\.?\d{3}|[XYZ]-?\d{7})-?[A-HJ-NP-TV-Z]\b"),
    "phone": _number(
        "phone",
        r"(?<![\w.+-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|[6-9]\d{2}(?:[ -]?\d){6}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})"
        r"(?![\w-]|[.,]\d)",
    ),
}


def compiled_rules(rules: Iterable[str | tuple[str, int]]) -> list[str | re.Pattern[str]]:
    """`MaskRules` as a `Masker` takes them."""
    return [rule if isinstance(rule, str) else re.compile(*rule) for rule in rules]


def rules_from_environment() -> list[str]:
    return os.environ.get("TRACEGRADE_MASK", "").replace(",", " ").split()


class Masker:
    """Masks secrets always, and what `rules` adds: `pii` or one kind of it by name, or compiled patterns."""

    def __init__(self, rules: Iterable[str | re.Pattern[str]] = ()) -> None:
        kinds: set[str] = set()
        custom = []
        for rule in rules:
            if isinstance(rule, re.Pattern):
                custom.append(_Rule("custom", rule))
            elif (kind := str(rule).strip().lower()) == "pii":
                kinds.update(PERSONAL_RULES)
            elif kind in PERSONAL_RULES:
                kinds.add(kind)
            else:
                known = ", ".join(["pii", *PERSONAL_RULES])
                raise TracegradeError(f"mask: there is no rule {rule!r}. Use {known}, or a compiled pattern")
        chosen = [*(rule for kind, rule in PERSONAL_RULES.items() if kind in kinds), *custom]
        self._rules = (*_SECRET_RULES, *chosen)
        self.rules: MaskRules = (*sorted(kinds), *((rule.pattern.pattern, rule.pattern.flags) for rule in custom))
        self.hides_more_than_secrets = bool(chosen)
        self._hides_numbers = any(rule.is_number for rule in chosen)
        self._any_hint = re.compile("|".join(sorted({re.escape(hint) for rule in self._rules for hint in rule.hints})))

    def mark(self, label: str, hidden: object) -> str:
        """What stands in the place of something hidden."""
        return f"[masked:{label}]"

    def mask(self, text: str) -> str:
        """The text itself when there is nothing to mask."""
        lowered = text.lower()
        if not (self._any_hint.search(lowered) or (self._hides_numbers and _has_long_number(lowered))):
            return text
        if text.lstrip()[:1] in ("{", "[", '"'):
            try:
                value = json.loads(text)
                masked = self.mask_value(value)
                return text if masked == value else json.dumps(masked, ensure_ascii=False, separators=(",", ":"))
            except (ValueError, RecursionError):
                pass
        for rule in self._rules:
            if rule.may_match(lowered):
                text = rule.pattern.sub(partial(rule.replace, self.mark), text)
        return text

    def mask_value(self, value: object, name: str = "") -> object:
        """Mask parsed JSON or an attribute's value. A `name` like a password's hides all of it."""
        if value is None or isinstance(value, bool) or value == "":
            return value
        if name and _SECRET_KEY.search(name[-40:]):
            return self.mark("secret", value)
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask(str(key)): self.mask_value(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = [self.mask_value(item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if self.hides_more_than_secrets and isinstance(value, int) and 10**8 <= value < 10**19:
            masked = self.mask(str(value))
            return value if masked == str(value) else masked
        return value

"""Replaces personal data with made-up values of the same shape, the same one wherever the original appears."""

import random
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from tracegrade._shared.masking import PERSONAL_RULES, Masker
from tracegrade._shared.values import parsed

_PERSON = "(?:customer|client|user|person|contact|patient|passenger|holder|owner|recipient|guest|employee|cliente)"
_NAME_KEY = re.compile(rf"(?:(?:first|last|middle|given|family|full|sur|{_PERSON})name|apellidos?|nombrecompleto)$")
_ADDRESS_KEY = re.compile(r"(?:address(?:line)?\d?|street|direccion|domicilio)$")
_BIRTH_KEY = re.compile(r"(?:^dob|birth(?:day|date)?|nacimiento)$")
_ID_KEY = re.compile(
    rf"(?:^(?:nif|nie|dni|ssn|zip|plate)|zipcode|post(?:al)?code|taxid|passport(?:number)?|accountnumber|{_PERSON}id"
    r"|username|(?:phone|mobile)(?:number)?|telefono)$"
)
_PAYMENT_KEY = re.compile(r"(?:last(?:four|4)(?:digits)?|cardnumber|paymentmethodid)$")
_NAME_WORD = r"[A-ZÀ-Þ][^\W\d_]+"
_INTRODUCTION = re.compile(
    rf"\b(?i:my name is|my name's|me llamo|mi nombre es|mrs?\.|ms\.|sra?\.) ({_NAME_WORD}(?: {_NAME_WORD}){{0,3}})"
)
_NAMES = ("Alex", "Rivera", "Robin", "Marin", "Noa", "Keller", "Sasha", "Duran", "Ariel", "Novak", "Dana", "Soler")
_PARTICLES = {"del", "los", "las", "van", "von", "der", "the"}
_PHONE_DIGITS = 9  # what comes before these is a country code, which the same number may also go without


class Anonymizer:
    """Made-up values follow the order of appearance, so they reveal nothing. Their checksums are valid."""

    def __init__(self, values: Iterable[Any], user: str | None = None, also: Iterable[str] = ()) -> None:
        self._random = random.Random(0)
        self._secrets = Masker()
        self._shaped: dict[str, str] = {}
        self._words: dict[str, str] = {}
        leaves = [leaf for value in values for leaf in _leaves(value, "", False)]
        said = " ".join(text for _, text in leaves).lower()
        spare = (f"{name}{number or ''}" for number in count() for name in _NAMES)
        self._names = (name for name in spare if name.lower() not in said)
        for key, text in [*leaves, ("userid", user or "")]:
            self._learn(key, text.strip())
        for text in filter(None, map(str.strip, also)):
            self._words.setdefault(text.lower(), self._scrambled(text) if re.search(r"\d", text) else next(self._names))
        words = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True))) or "(?!)"
        self._known = re.compile(rf"(?<![^\W_])(?<!\d[.,])(?:{words})(?![^\W_]|[.,]\d)", re.IGNORECASE)

    def apply(self, value: Any) -> Any:
        return self._secrets.mask_value(self._replace(value))

    def _learn(self, key: str, text: str) -> None:
        names = [match[1] for match in _INTRODUCTION.finditer(text)]
        if len(text) <= 120 and "[masked:" not in text and not any(_shaped_parts(text)):
            if _NAME_KEY.search(key):
                names.append(text)
            elif _BIRTH_KEY.search(key) and len(text) >= 6:
                year = f"19{self._random.randint(50, 99)}"
                date = re.sub(r"\d+", lambda part: {4: year, 8: f"{year}0101"}.get(len(part[0]), "01"), text)
                self._words.setdefault(text.lower(), date)
            elif _ADDRESS_KEY.search(key) and len(text) >= 5:
                self._words.setdefault(text.lower(), f"{len(self._words) + 1} Example Street")
            elif _ID_KEY.search(key) and len(text) >= 4:
                self._words.setdefault(text.lower(), self._scrambled(text))
            elif _PAYMENT_KEY.search(key) and re.search(r"\d{4}", text):
                self._words.setdefault(text.lower(), self._scrambled(text, letters=False))
        for word in re.findall(r"[^\W\d_]{2,}", " ".join(names)):
            if word.lower() not in self._words and not (word.islower() and (len(word) < 3 or word in _PARTICLES)):
                self._words[word.lower()] = next(self._names)

    def _replace(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._in_key(key): self._replace(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._replace(item) for item in value]
        if type(value) is int:
            text = self._in_text(str(value))
            return int(text) if re.fullmatch(r"-?\d+", text) else text
        return self._in_text(value) if isinstance(value, str) else value

    def _in_key(self, key: str) -> str:
        """A map may be keyed by an address or an id. A key that is a plain word names a field."""
        return self._in_text(key) if re.search(r"[\d@ ]", key) else key

    def _in_text(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, kind in sorted(_shaped_parts(text)):
            pieces += [self._known.sub(self._word, text[done:start]), self._shaped_like(kind, text[start:end])]
            done = end
        return "".join([*pieces, self._known.sub(self._word, text[done:])])

    def _word(self, match: re.Match[str]) -> str:
        made = self._words.get(match[0].lower(), "…")
        return made.lower() if match[0].islower() else made.upper() if match[0].isupper() else made

    def _shaped_like(self, kind: str, original: str) -> str:
        """Spaces and dashes stay where they were, so two spellings of one number still match."""
        if kind == "email":
            return self._shaped.setdefault(original.lower(), f"person{len(self._shaped) + 1}@example.com")
        plain = re.sub(r"[\W_]", "", original).upper()
        kept = plain[:-_PHONE_DIGITS] if kind == "phone" else ""
        plain = plain[len(kept) :]
        made = self._shaped.setdefault(plain, _with_checksum(kind, plain[0] + self._scrambled(plain[1:], False)))
        characters = iter(kept + made)
        return re.sub(r"[^\W_]", lambda _: next(characters), original)

    def _scrambled(self, text: str, letters: bool = True) -> str:
        """A single letter, as in a tax id, says what kind of id it is, and stays."""
        text = re.sub(r"\d", lambda _: self._random.choice("123456789"), text)
        return re.sub(r"[^\W\d_]{2,}", lambda _: next(self._names).lower(), text) if letters else text


def _shaped_parts(text: str) -> Iterator[tuple[int, int, str]]:
    for kind, rule in PERSONAL_RULES.items():
        for match in list(rule.pattern.finditer(text)):
            if rule.confirm is None or rule.confirm(match[0]):
                yield match.start(), match.end(), kind
                text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]


def _with_checksum(kind: str, made: str) -> str:
    if kind == "dni":
        return made[:-1] + "TRWAGMYFPDXBNJZSQVHLCKE"[int(made[:-1].translate(str.maketrans("XYZ", "012"))) % 23]
    if kind == "iban":
        number = int("".join(str(int(character, 36)) for character in f"{made[4:]}{made[:2]}00"))
        return f"{made[:2]}{98 - number % 97:02}{made[4:]}"
    if kind == "card" and (holds := PERSONAL_RULES[kind].confirm):
        return next(made[:-1] + digit for digit in "0123456789" if holds(made[:-1] + digit))
    return made


def _leaves(value: Any, key: str, of_person: bool) -> Iterator[tuple[str, str]]:
    """Each text with its key. A bare `name` is a person's only below a person's key or beside their details."""
    value = parsed(value)
    if isinstance(value, dict):
        keys = {name: re.sub(r"[\W_]", "", name).lower() for name in value}
        personal = re.search(rf"{_PERSON}s?$", key) or {"email", "phone", "dob", "dni", "nif"} & set(keys.values())
        for name, item in value.items():
            yield from _leaves(item, keys[name], bool(personal))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key, of_person)
    elif isinstance(value, str) or type(value) is int:
        named = (of_person and key in ("name", "nombre")) or (re.fullmatch(_PERSON, key) and " " in str(value))
        yield "fullname" if named else key, str(value)

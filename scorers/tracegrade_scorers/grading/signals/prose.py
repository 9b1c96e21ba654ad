"""Reads an answer for the few things that the signals ask of it."""

import re
from copy import copy
from functools import cache, lru_cache
from typing import Self

from tracegrade_scorers.config.signals import SignalPhrases
from tracegrade_scorers.grading.signals import phrases
from tracegrade_scorers.text import fold, words_in

_READ = 4000  # characters at each end of a long answer
_LONGEST_GIVING_UP = 250
_LONGEST_SENTENCE = 20  # in words. A longer one explains something.
_FEWEST_WORDS_GIVING_UP = 3
_FEWEST_WORDS_REQUEST = 3
_LONGEST_REQUEST = 1000  # a longer one is mostly a template or a pasted document
_EXAMPLE_REACH = 70
_SENTENCE = re.compile(r"[^.!?]+")
_CLAUSE_START = re.compile(r"[.!?;:,]\W? ")
_SENTENCE_START = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bej)(?<!\bp)[.!?] ")
_OTHER_LIKES = re.compile(r"(?:would|'d|you|it looks|it seems) like")
_CUT = "…[cut"


def plain_text(text: str) -> str:
    return fold(text.replace("’", "'").replace("*", "").replace("¿", " ").replace("¡", " "))


def _any_of(pattern: str, added: tuple[str, ...] = ()) -> re.Pattern[str]:
    choices = [*re.split(r"\s+\|\s+", pattern.strip()), *(re.escape(plain_text(phrase)) for phrase in added)]
    return re.compile(rf"(?<!\w)(?:{'|'.join(choices)})(?!\w)")


class Prose:
    """Each method answers None where it cannot tell: the text is cut, or in a language that is not known."""

    def __init__(self, own: SignalPhrases) -> None:
        self._common = {*phrases.COMMON_WORDS.split(), *map(plain_text, own.common_words)}
        self._foreign = set(phrases.FOREIGN_WORDS.split()) - self._common
        self._trouble = _any_of(phrases.TROUBLE, own.trouble + own.giving_up)
        self._giving_up = _any_of(phrases.GIVING_UP, own.giving_up)
        self._example = _any_of(phrases.EXAMPLE, own.examples)
        self._doubt, self._success = _any_of(phrases.DOUBT), _any_of(phrases.SUCCESS)
        self._negation, self._harmless = _any_of(phrases.NEGATION), _any_of(phrases.HARMLESS)
        self._reason, self._courtesy = _any_of(phrases.REASON), _any_of(phrases.COURTESY)
        self._reference = _any_of(phrases.REFERENCE)
        self._assent, self._sympathy = _any_of(phrases.ASSENT), _any_of(phrases.SYMPATHY)

    def tells_of_trouble(self, answer: str) -> bool | None:
        plain = plain_text(answer if len(answer) <= 2 * _READ else f"{answer[:_READ]} {answer[-_READ:]}")
        stated = self._harmless.sub("", plain)
        claims_success = self._claims_success(stated)
        if self._trouble.search(self._sympathy.sub("", stated) if claims_success else stated):
            return True
        if _CUT in answer or len(answer) > 2 * _READ or not self._is_known(plain):
            return None
        return not claims_success and bool(self._doubt.search(stated))

    def only_gives_up(self, answer: str) -> bool | None:
        if len(answer) > _LONGEST_GIVING_UP:
            return False
        plain = plain_text(answer)
        if not self._giving_up.search(plain):
            is_a_value = answer.isascii() and len(words_in(plain)) < _FEWEST_WORDS_GIVING_UP
            return False if is_a_value or self._is_known(plain) else None
        sentences = [each.strip() for each in _SENTENCE.findall(plain) if each.strip()]
        return not self._reason.search(plain) and all(map(self._offers_nothing, sentences))

    def offers_as_example(self, answer: str, start: int) -> bool | None:
        """Whether the identifier at this place in the answer shows the user what one looks like."""
        before = plain_text(answer[max(0, start - _EXAMPLE_REACH) : start] + "x")
        if self._example.search(_OTHER_LIKES.sub("", _SENTENCE_START.split(before)[-1])):
            return True
        return False if self._is_known(plain_text(answer[:_READ])) else None

    def words_of_request(self, text: str) -> frozenset[str]:
        """None are given for "Yes, go ahead": people say that as often as they are asked, and it is no complaint."""
        plain = plain_text(text) if len(text) <= _LONGEST_REQUEST else ""
        words = frozenset(words_in(plain))
        return words if len(words) >= _FEWEST_WORDS_REQUEST and not self._assent.match(plain) else frozenset()

    def remembering(self) -> Self:
        """A copy that reads each text once, for a conversation that is graded after every turn."""
        other = copy(self)
        for name in ("tells_of_trouble", "only_gives_up", "offers_as_example", "words_of_request"):
            setattr(other, name, cache(getattr(self, name)))
        return other

    def _offers_nothing(self, sentence: str) -> bool:
        is_short = len(words_in(sentence)) <= _LONGEST_SENTENCE
        return is_short and bool(self._giving_up.search(sentence) or self._courtesy.search(sentence))

    def _claims_success(self, plain: str) -> bool:
        for claim in self._success.finditer(plain):
            clause = _CLAUSE_START.split(plain[max(0, claim.start() - 60) : claim.start()])[-1]
            if not self._negation.search(clause):
                return True
        return False

    def _is_known(self, plain: str) -> bool:
        words = set(words_in(plain))
        known, foreign = len(words & self._common), len(words & self._foreign)
        if known or foreign:
            return known > foreign and (known * 12 >= len(words) or known > 4)
        return len(words) < 12 and bool(self._success.search(plain) or self._reference.search(plain))


@lru_cache(maxsize=8)
def prose_for(own: SignalPhrases) -> Prose:
    return Prose(own)

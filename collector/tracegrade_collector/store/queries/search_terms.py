"""What people type into a search, as terms that must all hold."""

import re
from typing import NamedTuple

from tracegrade._shared.errors import TracegradeError

MOST_TERMS = 12
_KEYS = r"user|tenant|session|service|agent|version|environment|tool|signal|failed_score|meta\.[^\s:]+"
# Quotes count only around whole words, so that pasted JSON is looked for as it is.
_QUOTED = r"""["“„](?:[^"“”„]*)["”“]"""
_NO_JSON_VALUE = r"""(?<!["”]:\s)"""
_TERM = re.compile(rf"(?<!\S)(?:({_KEYS}):\s*({_QUOTED}|\S+)|{_NO_JSON_VALUE}({_QUOTED}))(?!\S)", re.IGNORECASE)


class Term(NamedTuple):
    """A run must have the phrase, or else the value for the key. `User: hello` may be meant either way."""

    phrase: str
    key: str = ""
    value: str = ""


def search_terms(typed: str) -> list[Term]:
    """Words that stand together outside quotes are one phrase too."""
    terms, end = [], 0
    for found in _TERM.finditer(typed):
        key, value, quoted = found.groups()
        terms.append(Term(typed[end : found.start()]))
        if quoted:
            terms.append(Term(quoted[1:-1]))
        else:
            kind, dot, name = key.partition(".")
            terms.append(
                Term(found[0], kind.lower() + dot + name, value[1:-1] if re.fullmatch(_QUOTED, value) else value)
            )
        end = found.end()
    terms.append(Term(typed[end:]))
    terms = [term._replace(phrase=" ".join(term.phrase.replace("\0", " ").split())) for term in terms]
    terms = [term for term in dict.fromkeys(terms) if term.phrase]
    if len(terms) > MOST_TERMS:
        raise TracegradeError(f"a search can have {MOST_TERMS} phrases and filters, and this one has {len(terms)}")
    return terms

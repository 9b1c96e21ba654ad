"""What a user asked for, as one text."""

import re
from collections.abc import Iterable
from itertools import islice

OPENING_TURNS = 3
_ENOUGH_LETTERS = 20
_LONGEST = 1000
_LETTER = re.compile(r"[^\W\d_]")
_PARTICULARS = re.compile(r"https?://\S+|[\w.+-]+@[\w.-]+|[A-Za-z_#$€£-]*\d[A-Za-z\d_-]*(?:[.,:/]\d+)*")


def request_of(messages: Iterable[str | None]) -> str:
    """The user's first message, with the next ones for as long as that is no more than a greeting."""
    request = ""
    for message in islice(messages, OPENING_TURNS):
        request = f"{request} {(message or '')[:_LONGEST]}".strip()
        if is_enough(request):
            break
    return request


def is_enough(request: str) -> bool:
    return len(_LETTER.findall(gist_of(request))) >= _ENOUGH_LETTERS


def gist_of(request: str) -> str:
    """Without ids, numbers and addresses, which say whose request it is and not what it is about."""
    return " ".join(_PARTICULARS.sub(" ", request[:_LONGEST]).split())

"""Unguessable ids, drawn in bulk: each call of `os.urandom` hands the GIL to another run's thread."""

import os
from collections import deque

_drawn: deque[str] = deque()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)


def new_id(digits: int) -> str:
    """At most 32 hex digits."""
    while True:
        try:
            return _drawn.pop()[:digits]
        except IndexError:
            _drawn.extend(os.urandom(4096).hex(" ", 16).split())

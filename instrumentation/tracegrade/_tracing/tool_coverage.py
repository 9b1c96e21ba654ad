"""Which tools pass through the tool door, so that a replay can withhold them."""

from tracegrade._shared.caseless import caseless

_covered: set[str] = set()


def cover(name: str) -> None:
    _covered.add(caseless(name))


def is_covered(name: str) -> bool:
    """True if a call of the tool that a model knows by this name would ask the replay first."""
    return caseless(name) in _covered

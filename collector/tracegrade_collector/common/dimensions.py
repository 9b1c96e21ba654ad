"""What spend can be grouped by."""

from collections.abc import Iterable
from typing import Literal, get_args

Dimension = Literal[
    "service", "agent", "version", "environment", "tenant", "user", "model", "provider", "tool", "day", "month"
]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
HOSTED_PREFIX = "hosted:"  # before a hosted tool's name, where its fees stand among the models


def has_tasks(by: Iterable[Dimension]) -> bool:
    """A model or a tool has calls, but no runs or tasks of its own."""
    return {"model", "provider", "tool"}.isdisjoint(by)


def parse_dimensions(text: str) -> list[Dimension]:
    """From a list such as `tenant,model`. Raises ValueError."""
    known: dict[str, Dimension] = {name: name for name in DIMENSIONS}
    words = [word.strip().lower() for word in text.split(",")]
    if strange := [word for word in words if word not in known]:
        raise ValueError(f"cannot group by {strange[0][:40]!r}. Choose from {', '.join(DIMENSIONS)}")
    return [known[word] for word in dict.fromkeys(words)]

"""How far the scoring loop has come."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Progress:
    cursor: int = 0  # the last arrival stamp that it has seen
    settling: int = 0
    waiting_for_root: int = 0
    lag_seconds: float = 0
    outcomes: Counter[str] = field(default_factory=Counter)  # since its start
    errors: Counter[str] = field(default_factory=Counter)  # by scorer or job

"""Which tools must not really run in a replay."""

import json
from dataclasses import dataclass
from functools import lru_cache

from tracegrade._shared.caseless import caseless


@dataclass(frozen=True, slots=True)
class Protection:
    """Names are caseless."""

    names: frozenset[str] = frozenset()  # stubbed, or marked in the config
    marked: bool = True  # also the tools whose own definition says that they have side effects
    everything: bool = False
    structured_outputs: frozenset[str] = frozenset()  # a model answers through these, and nothing runs
    providers: bool = False  # the replay is offline, so no request may go to a model provider

    def covers(self, tool: str, side_effects: bool = False) -> bool:
        name = caseless(tool)
        if name in self.names or (side_effects and self.marked):
            return True
        return self.everything and name not in self.structured_outputs

    def to_text(self) -> str:
        """For the environment of another process, or the baggage of a request."""
        fields = [sorted(self.names), self.marked, self.everything, sorted(self.structured_outputs)]
        return json.dumps(fields + [True] * self.providers, separators=(",", ":"))


@lru_cache(maxsize=64)
def protection_from(text: str) -> Protection:
    """Text that cannot be read protects every tool."""
    if not text:
        return Protection()
    try:
        names, marked, everything, structured_outputs, *providers = json.loads(text)
        return Protection(
            frozenset(names), bool(marked), bool(everything), frozenset(structured_outputs), any(providers)
        )
    except (ValueError, TypeError, RecursionError):
        return Protection(everything=True)

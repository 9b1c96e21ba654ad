"""Whether a rule or scorer takes a run."""

from hashlib import blake2b

from tracegrade_scorers.checks.matching_values import caseless
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.model.graded import Graded


class Selector:
    """The draw hashes the session id, else the trace id, so it is the same everywhere and for a whole conversation.

    The name is hashed too, which makes it independent of other scorers' draws and of the collector's sampling.
    """

    def __init__(self, name: str, selection: Selection) -> None:
        self._name, self._rate, self._scope = name, selection.rate, selection.names
        self._tools = set(map(caseless, selection.tool))

    def takes(self, graded: Graded) -> bool:
        first = graded.runs[0]
        if any(getattr(first, key) not in names for key, names in self._scope.items()):
            return False
        if self._tools and self._tools.isdisjoint(caseless(tool) for run in graded.runs for tool in run.path):
            return False
        if self._rate >= 1:
            return True
        key = f"{self._name}\0{first.session_id or first.trace_id}".encode(errors="replace")
        return int.from_bytes(blake2b(key, digest_size=8).digest()) < self._rate * 2**64

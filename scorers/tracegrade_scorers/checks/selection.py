"""Whether a check applies to a run."""

from hashlib import blake2b

from tracegrade._shared.caseless import caseless
from tracegrade_scorers.config.scoring import Selection
from tracegrade_scorers.model.graded import Graded


class Selector:
    def __init__(self, selection: Selection) -> None:
        self._rate = selection.rate
        self._scope = {key: set(map(caseless, names)) for key, names in selection.names.items()}
        self._tools = set(map(caseless, selection.tool))
        self._signals = selection.signal

    def covers(self, graded: Graded) -> bool:
        """Whether the run has the service, agent, tenant, environment, tool and signal that the selection names."""
        for key, names in self._scope.items():
            if caseless((graded.tenant if key == "tenant" else getattr(graded.runs[0], key)) or "") not in names:
                return False
        if self._signals and not graded.signals_among(self._signals):
            return False
        return not self._tools or any(caseless(tool) in self._tools for run in graded.runs for tool in run.path)

    def draws(self, graded: Graded, check_name: str) -> bool:
        """Whether the run is in the check's sample.

        The draw hashes the session id, or else the trace id, so it is the same everywhere and for a whole conversation.
        The check's name is hashed too, which makes it independent of other checks and of the collector's sampling.
        """
        if self._rate >= 1:
            return True
        first = graded.runs[0]
        key = f"{check_name}\0{first.session_id or first.trace_id}".encode(errors="replace")
        return int.from_bytes(blake2b(key, digest_size=8).digest()) < self._rate * 2**64

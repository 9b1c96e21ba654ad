"""Keeps our own faults away from the agent: they are logged once, and never raised."""

import logging
from types import TracebackType

log = logging.getLogger("tracegrade")
_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        log.warning("tracegrade: %s", message)


def note_fault(error: Exception) -> None:
    warn_once("fault", f"part of a trace was not recorded ({type(error).__name__}); the agent is not affected")
    log.debug("tracegrade: the fault was", exc_info=error)


class _Guard:
    """Costs two calls. What runs for every span catches for itself, which is free, and calls `note_fault`."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        note_fault(error)
        return True


suppress_internal_errors = _Guard()

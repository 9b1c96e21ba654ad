"""Why senders were turned away in the last hour. It is kept in memory. Only the event loop writes to it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from tracegrade._shared.terminal import one_line
from tracegrade_collector.ingest.refusals import Refusal

_MINUTES = 60


class RecentRefusals:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._by_minute: dict[str, dict[int, int]] = {}  # by reason
        self._latest: dict[str, dict[str, Any]] = {}

    def note(self, refusal: Refusal) -> None:
        now, reason = self._clock(), refusal.reason
        counts, minute = self._counts(reason), int(now // 60)
        self._by_minute[reason] = counts | {minute: counts.get(minute, 0) + 1}
        said = {"http_status": refusal.http_status, "message": one_line(str(refusal), 300)}
        self._latest = self._latest | {reason: {"reason": reason, **said, "last_at": datetime.fromtimestamp(now, UTC)}}

    def listed(self) -> list[dict[str, Any]]:
        """For each reason, how many requests there were and what the latest was told. The latest come first."""
        counted = (
            {**latest, "requests": sum(self._counts(reason).values())} for reason, latest in self._latest.items()
        )
        return sorted((each for each in counted if each["requests"]), key=lambda each: each["last_at"], reverse=True)

    def _counts(self, reason: str) -> dict[int, int]:
        first = self._clock() // 60 - _MINUTES
        return {minute: count for minute, count in self._by_minute.get(reason, {}).items() if minute > first}

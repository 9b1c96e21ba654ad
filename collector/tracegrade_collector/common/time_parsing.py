"""A point in time as people give it."""

import math
import re
from datetime import UTC, datetime

_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
ALL_TIME = "all"
CLOCK_SKEW_MS = 300_000  # a period that reaches up to now also takes in the senders whose clocks are this far ahead


def parse_moment(text: str, now: float) -> int:
    """Unix milliseconds, from an age (`90m`, `7d`) or an ISO 8601 time (UTC unless it says). Raises ValueError."""
    text = text.strip()
    if age := _AGE.fullmatch(text.lower()):
        return max(0, int((now - float(age[1]) * _SECONDS[age[2]]) * 1000))
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{text[:40]!r} is neither an age such as 7d nor a time such as 2026-01-31T09:00Z") from None
    return min(max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)), 2**63 // 10**6)


def parse_period(since: str | None, until: str | None, now: float) -> tuple[int | None, int | None]:
    """With no `until`, an age means "the last so long", and so ends now. A time, and `all`, leave the end open."""
    start = (since or "").strip().lower()
    since_ms = 0 if start == ALL_TIME else parse_moment(since, now) if since else None
    if until:
        return since_ms, parse_moment(until, now)
    return since_ms, int(now * 1000) + CLOCK_SKEW_MS if _AGE.fullmatch(start) else None


def parse_end(text: str, now: float) -> int:
    """Unix seconds to come: after that age, or at that time. Raises ValueError."""
    age = _AGE.fullmatch(text.strip().lower())
    end = now + float(age[1]) * _SECONDS[age[2]] if age else parse_moment(text, now) / 1000
    if not now < end <= now + 100 * 365 * _SECONDS["d"]:
        raise ValueError(f"{text[:40]!r} must lie in the future, and within a hundred years")
    return math.ceil(end)

"""A point in time as people give it."""

import re
from datetime import UTC, datetime

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_moment(text: str, now: float) -> int:
    """Unix milliseconds, from an age (`90m`, `7d`) or an ISO 8601 time (UTC unless it says). Raises ValueError."""
    text = text.strip()
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.lower()):
        return max(0, int((now - float(age[1]) * _SECONDS[age[2]]) * 1000))
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{text[:40]!r} is neither an age such as 7d nor a time such as 2026-01-31T09:00Z") from None
    return min(max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)), 2**63 // 10**6)

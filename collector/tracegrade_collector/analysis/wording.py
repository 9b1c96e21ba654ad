"""Figures as people read them."""

import math


def money(amount: float | None) -> str:
    """Whole dollars from ten up, and two significant digits below a dollar."""
    if amount is None:
        return "unknown"
    size = abs(amount)
    places = 0 if size >= 10 or size < 1e-12 else 2 if size >= 1 else 1 - math.floor(math.log10(size))
    return f"{'-' * (amount <= -1e-12)}${size:,.{places}f}"


def percent(share: float | None) -> str:
    """Never 0% or 100% for a share that is neither."""
    if share is None:
        return "unknown"
    if 0 < abs(share) < 0.0005:
        return "<0.1%" if share > 0 else ">-0.1%"
    if 0.995 <= share < 1 - 1e-9:
        return ">99%"
    return f"{share:.1%}".replace(".0%", "%") if abs(share) < 0.1 else f"{share:.0%}"


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return "unknown"
    if unit == "usd":
        return dollars(value, like=value)
    if unit == "ms":
        return f"{value:,.0f} ms"
    return percent(value) if unit == "share" else f"{value:,.3g}" if abs(value) < 100 else f"{value:,.0f}"


def dollars(amount: float | None, like: float | None) -> str:
    """With the places that `like` needs, so that a column lines up. Never zero for an amount that is not."""
    size = abs(like or 0)
    places = 2 if size >= 1 or not size else 4 if size >= 0.0005 else 6
    if amount is not None and 1e-12 < amount < 10**-places / 2:
        return f"<${10**-places:.{places}f}"
    return "unknown" if amount is None else f"{'-' * (amount < 0)}${abs(amount):,.{places}f}"


def counted(number: float, noun: str) -> str:
    return f"{round(number):,} {noun}{'s' * (round(number) != 1)}"


def period(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length and seconds % length == 0:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"

"""Figures as people read them. The pages' `format.js` prints the same, and a test holds the two together."""

from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Literal

Unit = Literal["usd", "ms", "share", "number"]
UNKNOWN = "unknown"
_NOISE = 1e-12  # what is left when sums of floats cancel
_AS_IN_BROWSERS = Context(prec=400, rounding=ROUND_HALF_UP)


def _fixed(value: float, places: int) -> str:
    return f"{Decimal(repr(value)).quantize(Decimal(1).scaleb(-places), context=_AS_IN_BROWSERS):,f}"


def money(usd: float | None) -> str:
    """To the cent from a dollar up. Below that, four significant digits, so that small amounts still add up."""
    if usd is None:
        return UNKNOWN
    size = abs(usd)
    if size < _NOISE:
        return "$0"
    whole, fraction = _fixed(size, 2 if size >= 1 else 3 - Decimal(repr(size)).adjusted()).split(".")
    return f"{'-' * (usd < 0)}${whole}.{fraction.rstrip('0'):0<2}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 999.5:
        return f"{_fixed(ms, 1 if 0 < ms < 10 else 0)} ms"
    if ms < 120_000:
        return f"{_fixed(ms / 1000, 1)} s"
    return f"{_fixed(ms / 60_000, 1)} min" if ms < 7_200_000 else f"{_fixed(ms / 3_600_000, 1)} h"


def percent(share: float | None) -> str:
    """Never 0% or 100% for a share that is neither."""
    if share is None:
        return UNKNOWN
    if _NOISE < abs(share) < 0.001:
        return "<0.1%" if share > 0 else ">-0.1%"
    if 0.999 < share < 1 - _NOISE:
        return ">99.9%"
    return f"{_fixed(share * 100 if abs(share) > _NOISE else 0, 1).removesuffix('.0')}%"


def figure(value: float | None, unit: Unit) -> str:
    if value is None:
        return UNKNOWN
    if unit == "number":
        return f"{value:,.3g}" if abs(value) < 100 else f"{value:,.0f}"
    return {"usd": money, "ms": duration, "share": percent}[unit](value)


def counted(count: float, noun: str) -> str:
    """A count under sampling is an estimate, and need not be whole."""
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{round(count):,} {noun if round(count) == 1 else plural}"


def period(seconds: float) -> str:
    """As a length of time is written in the config and in options."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length and seconds % length == 0:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"

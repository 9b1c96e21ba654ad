"""A comparison of variants in tables, in words, and as the points of a chart."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegrade._shared.formatting import duration, money
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.report_fields import Disagreement, Variant
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE
from tracegrade_scorers.reports import wording as say
from tracegrade_scorers.reports.text_table import TextTable
from tracegrade_scorers.reports.wording import percent

_DISAGREEMENTS_SHOWN = 12
_CLOSE = 0.06


def variant_tables(variants: Sequence[Variant], disagreements: Sequence[Disagreement]) -> dict[str, TextTable]:
    if not variants:
        return {}
    header = (
        "Variant",
        "Success",
        "95% interval",
        f"pass^{variants[0]['k']}",
        "Per success",
        "Time",
        "Signals",
        "Gates",
    )
    rows = [(one["id"], *map(percent, one["success_rates"])) for one in disagreements[:_DISAGREEMENTS_SHOWN]]
    shown = f", the widest {len(rows)} of {len(disagreements)}" * (len(rows) < len(disagreements))
    names = (f"#{number}" for number in range(1, len(variants) + 1))
    every = {
        "variants": TextTable("Variants", [_row(number, one) for number, one in enumerate(variants, 1)], header),
        "differences": TextTable("What differs from #1", list(_differences(variants))),
        "disagreements": TextTable(f"Cases on which they disagree{shown}", rows, ("Case", *names)),
    }
    return {name: table for name, table in every.items() if table.rows}


def _row(number: int, one: Variant) -> tuple[str, ...]:
    success = percent(one["success_rate"]), say.interval(one["success_interval"]), percent(one["pass_hat_k"])
    others = money(one["cost_per_success"]), duration(one["duration_ms"]), percent(one["signal_rate"])
    return f"#{number} {one_line(one['name'], 80)}", *success, *others, "pass" if one["passed"] else "fail"


def _differences(variants: Sequence[Variant]) -> Iterator[tuple[str, ...]]:
    first, numbers = variants[0], {one["name"]: f"#{number}" for number, one in enumerate(variants, 1)}
    for one in variants:
        said = [] if one is first else [_of_success(one, first), *_of_duration(one, first)]
        if one["beaten_by"]:
            said.append(
                f"Beaten or equalled on every count by {', '.join(numbers[name] for name in one['beaten_by'])}."
            )
        if said:
            yield f"{numbers[one['name']]} {one_line(one['name'], 36)}", " ".join(said)


def _of_success(one: Variant, first: Variant) -> str:
    if one["success_p_value"] is None:
        return "Success cannot be compared, since a result is inconclusive."
    points = 100 * (one["success_rate"] - first["success_rate"])
    if not round(points, 1):
        return "It succeeds as often."
    change = f"Success is {abs(points):.1f} points {'higher' if points > 0 else 'lower'}"
    chance = say.p_value(one["success_p_value"])
    is_real = one["success_difference"] != "not shown"
    return f"{change}, {'a real difference' if is_real else 'which may be chance'} ({chance})."


def _of_duration(one: Variant, first: Variant) -> Iterator[str]:
    own, theirs, p_value = one["duration_ms"], first["duration_ms"], one["duration_p_value"]
    if own and theirs and p_value is not None and p_value <= SIGNIFICANCE:
        change = f"{abs(own / theirs - 1):.0%} {'more' if own > theirs else 'less'}"
        yield f"It takes {change} time ({say.p_value(p_value)})."


class Chart(NamedTuple):
    """Success against cost or, where a cost is unknown, against time."""

    axis: str
    ticks: list[str]  # evenly spaced, from zero
    places: list[float]  # of the variants along the axis, from 0 to 1
    label_rows: list[int]  # labels of points that are close together go one below the other


def variant_chart(variants: Sequence[Variant]) -> Chart | None:
    by_cost = "Cost per success", [one["cost_per_success"] for one in variants], money
    by_time = "Time per task", [one["duration_ms"] for one in variants], duration
    for axis, values, word in (by_cost, by_time):
        known = [value for value in values if value is not None]
        if len(known) == len(values) and any(known):
            step = _round_step(max(known) / 4)
            points = [(value / (4 * step), one["success_rate"]) for value, one in zip(known, variants, strict=True)]
            rows = [sum(math.dist(point, other) < _CLOSE for other in points[:at]) for at, point in enumerate(points)]
            return Chart(axis, [word(step * tick) for tick in range(5)], [place for place, _ in points], rows)
    return None


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 2.5, 5, 10) if step * power >= least)

"""The table of metrics as SQL, for our own queries and Grafana's. Every figure is weighted, to hold under sampling."""

from collections.abc import Callable
from typing import TypeVar

from tracegrade_collector.store.engine.database import Database
from tracegrade_scorers.metrics import METRICS, Mean, Measure, Percentile, Ratio

Selected = TypeVar("Selected")
COUNT = "sum(weight)"


def total(value: str) -> str:
    return f"sum(weight * ({value}))"


def count_if(condition: str) -> str:
    return f"ifNull(sumIf(weight, {condition}), 0)"


def mean(value: str) -> str:
    return f"{total(value)} / nullIf(sumIf(weight, ({value}) IS NOT NULL), 0)"


def percentile(value: str, level: float) -> str:
    """Rounding the value bounds the memory that an exact percentile takes."""
    return f"quantileExactWeighted({level})({value}, toUInt64(round(weight * 100)))"


def aggregate(measure: Measure) -> str:
    if isinstance(measure, Mean):
        return mean(measure.value)
    if isinstance(measure, Ratio):
        return f"{total(measure.value)} / nullIf({total(measure.per)}, 0)"
    if isinstance(measure, Percentile):
        value = measure.value
        return percentile(f"if({value} < 100, round({value}, 2), round({value}))", measure.level)
    return total(measure.value)


def measure_of(name: str) -> Measure:
    measure = METRICS[name].measure
    assert measure, f"{name} needs labels, so production has no such figure"
    return measure


def metric_sql(name: str) -> str:
    return aggregate(measure_of(name))


def select(database: Database, row: Callable[..., Selected], source: str, /, **columns: str) -> list[Selected]:
    """Makes a `row` of the named expressions. `source` is the query from its FROM on.

    There, and in other expressions, a column is `_name`. A plain alias would hide the view's column of that name.
    """
    listed = ", ".join(f"{expression} AS _{name}" for name, expression in columns.items())
    return [row(**dict(zip(columns, cells, strict=True))) for cells in database.rows(f"SELECT {listed} {source}")]

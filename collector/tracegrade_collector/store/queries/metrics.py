"""Weighted figures of a window, with what an interval needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tracegrade_collector.common.time_parsing import CLOCK_SKEW_MS
from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_collector.store.queries.aggregates import COUNT, aggregate, count_if, measure_of, select, total
from tracegrade_collector.store.queries.runs import RunFilter

START, END = "(start)", "(end)"
# A task's tool calls, grouped by the model reply that asked for them and without retries. Within a group they are
# parallel, so they are sorted. The views hold no such grouping.
_SHAPE = """arrayFilter(reply -> notEmpty(reply), arrayMap(
    reply -> arraySort(arrayMap(s -> toString(s.2), arrayFilter(s -> s.1 = 'tool' AND NOT s.4, reply))),
    arraySplit(s -> s.1 = 'model' OR s.3 = '',
        arrayZip(step_list.kind, step_list.tool, step_list.model, step_list.retry))))"""


def _caseless(text: str) -> str:
    """Equal where `caseless` is. Going through upper case makes ß and ss the same."""
    return f"lowerUTF8(upperUTF8(normalizeUTF8NFC(toString({text}))))"


@dataclass(frozen=True, kw_only=True)
class Window(RunFilter):
    """A filter in which a name may have any of several values, in any letter case."""

    any_of: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def condition(self) -> str:
        choices = (
            f"has(arrayMap(name -> {_caseless('name')}, {literals(values)}), {_caseless(column)})"
            for column, values in self.any_of.items()
        )
        return " AND ".join([super().condition(), *choices])

    def last(self, length_ms: float, now_ms: int) -> "Window":
        return replace(self, since_ms=now_ms - int(length_ms), until_ms=now_ms + CLOCK_SKEW_MS)

    def having(self, **names: str) -> "Window":
        return replace(self, names={**self.names, **names})


class Sample(NamedTuple):
    """Sums over the units whose value x is known, each with its weight w."""

    units: int = 0
    w: float = 0
    wx: float = 0
    ww: float = 0
    wwx: float = 0
    wwxx: float = 0

    @property
    def mean(self) -> float | None:
        return self.wx / self.w if self.w else None


@dataclass(frozen=True)
class Measured:
    value: float | None
    known: Sample  # of the rows that have a value
    rows: Sample  # of all runs or tasks

    @property
    def unknown_share(self) -> float:
        return max(0.0, 1 - self.known.w / self.rows.w) if self.rows.w else 0.0


@dataclass(frozen=True)
class PathShape:
    """With the totals over all shapes."""

    shape: list[list[str]]
    runs: float
    cost: float
    unpriced_runs: float
    example: str
    all_runs: float
    all_cost: float
    all_unpriced: float


def _sample(value: str, weight: str = "weight") -> str:
    x, known = f"toFloat64(assumeNotNull({value}))", f"isNotNull({value})"
    terms = (weight, f"{weight} * {x}", f"pow({weight}, 2)", f"pow({weight}, 2) * {x}", f"pow({weight} * {x}, 2)")
    return f"[toFloat64(countIf({known})), {', '.join(f'sumIf({term}, {known})' for term in terms)}]"


def measure(database: Database, where: RunFilter, names: Iterable[str]) -> dict[str, Measured]:
    """These metrics, with one query for each view that they need."""
    measures = {name: measure_of(name) for name in names}
    found = {}
    for view in {each.view for each in measures.values()}:
        own = {name: each for name, each in measures.items() if each.view == view}
        pairs = (f"({aggregate(each)}, {_sample(each.value)})" for each in own.values())
        [[rows, *cells]] = database.rows(
            f"SELECT {_sample('1')}, {', '.join(pairs)} FROM {view} WHERE {where.condition()}"
        )
        for name, (value, known) in zip(own, cells, strict=True):
            found[name] = Measured(value, Sample(*known), Sample(*rows))
    return found


def score_figures(database: Database, where: RunFilter, name: str | None = None) -> dict[str, Sample]:
    """The pass rate of each score, with the task as the unit. By name, one with no verdicts gives its mean."""
    value = "coalesce(toFloat64(passed), value)" if name else "toFloat64(passed)"
    rows = database.rows(
        f"""SELECT name, {_sample("outcome", "task_weight")} FROM (
            SELECT name, avg({value}) AS outcome, max(weight) AS task_weight FROM (
                SELECT name, passed, value, weight, service, tenant, if(session_id = '', trace_id, session_id) AS task,
                    uniqExactIf(tenant, tenant != '') OVER (PARTITION BY name, service, task) AS tenants
                FROM scores WHERE {where.condition()} AND {f"name = {literal(name)}" if name else "passed IS NOT NULL"})
            GROUP BY name, service, task, if(tenants > 1, tenant, ''))
        GROUP BY name ORDER BY count() DESC, name LIMIT 50"""
    )
    return {name: Sample(*sums) for name, sums in rows}


def transition_figures(database: Database, where: RunFilter, tasks: Sample) -> dict[tuple[str, str], Sample]:
    """For each step from one tool to the next, the share of tasks that take it."""
    columns = f"weight, arrayConcat(['{START}'], arrayFlatten({_SHAPE}), ['{END}']) AS calls"
    rows = database.rows(
        f"""SELECT pair.1, pair.2, sum(weight), sum(weight * weight) FROM (
            SELECT {columns} FROM run_rows FINAL WHERE outcome = 'run' AND session_id = '' AND {where.condition()}
            UNION ALL SELECT {columns} FROM task_rows FINAL WHERE outcome = 'run' AND {where.task_condition()})
        ARRAY JOIN arrayDistinct(arrayZip(arrayPopBack(calls), arrayPopFront(calls))) AS pair
        GROUP BY pair ORDER BY 3 DESC, 1, 2 LIMIT 5000"""
    )
    return {(a, b): tasks._replace(wx=min(w, tasks.w), wwx=ww, wwxx=ww) for a, b, w, ww in rows}


def path_figures(database: Database, where: RunFilter, limit: int) -> list[PathShape]:
    """Runs by the shape of their path, those that cost the most first."""
    best_example = "(notEmpty(ifNull(input, '')), complete, ifNull(ok, false), session_id = '', started_at)"
    return select(
        database,
        PathShape,
        f"""FROM run_rows FINAL WHERE outcome = 'run' AND {where.condition()}
        GROUP BY _shape ORDER BY _cost DESC, _runs DESC, _shape LIMIT {limit}""",
        shape=_SHAPE,
        runs=COUNT,
        cost=total("cost_priced"),
        unpriced_runs=count_if("cost_total IS NULL"),
        example=f"argMax(trace_id, {best_example})",
        all_runs="sum(_runs) OVER ()",
        all_cost="sum(_cost) OVER ()",
        all_unpriced="sum(_unpriced_runs) OVER ()",
    )


def releases(database: Database, where: RunFilter) -> dict[str, list[tuple[str, int]]]:
    """By service, its versions in the order in which they appeared, each with the start of its latest run."""
    found: dict[str, list[tuple[str, int]]] = {}
    for service, version, last_ms in database.rows(
        f"""SELECT service, version, toUnixTimestamp64Milli(max(started_at)) FROM runs WHERE {where.condition()}
        GROUP BY service, version ORDER BY min(started_at), version LIMIT 10000"""
    ):
        found.setdefault(service, []).append((version, last_ms))
    return found

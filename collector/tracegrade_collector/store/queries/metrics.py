"""Weighted figures of the tasks in a window, with what an interval needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_collector.store.queries.runs import RunFilter

# What each metric is of one task; NULL where that is unknown.
TASK_METRICS = {
    "failure_rate": "NOT ok",
    "tool_failure_rate": "failed_tool_calls > 0",
    "loop_rate": "loops > 0",
    "retries_per_task": "retries",
    "interventions_per_task": "human_interventions",
    "cost_per_task": "cost_total",
}
START, END = "(start)", "(end)"
# A task's tool calls, grouped by the model reply that asked for them and without retries. Within a group they are
# parallel, so they are sorted. The views hold no such grouping.
_SHAPE = """arrayFilter(reply -> notEmpty(reply), arrayMap(
    reply -> arraySort(arrayMap(s -> toString(s.2), arrayFilter(s -> s.1 = 'tool' AND NOT s.4, reply))),
    arraySplit(s -> s.1 = 'model' OR s.3 = '',
        arrayZip(step_list.kind, step_list.tool, step_list.model, step_list.retry))))"""


@dataclass(frozen=True, kw_only=True)
class Window(RunFilter):
    """A filter in which a name may have any of several values."""

    any_of: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def condition(self) -> str:
        choices = (f"{column} IN {literals(values)}" for column, values in self.any_of.items())
        return " AND ".join([super().condition(), *choices])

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
class Figures:
    tasks: Sample
    metrics: dict[str, Sample]
    cost_ratio: float | None
    p95_duration_ms: float | None

    def unknown_share(self, metric: str) -> float:
        return max(0.0, 1 - self.metrics[metric].w / self.tasks.w) if self.tasks.w else 0.0


def _sample(value: str, weight: str = "weight") -> str:
    x, known = f"toFloat64(assumeNotNull({value}))", f"isNotNull({value})"
    terms = (weight, f"{weight} * {x}", f"pow({weight}, 2)", f"pow({weight}, 2) * {x}", f"pow({weight} * {x}, 2)")
    return f"[toFloat64(countIf({known})), {', '.join(f'sumIf({term}, {known})' for term in terms)}]"


def task_figures(database: Database, where: RunFilter) -> Figures:
    ratio, p95, *samples = database.rows(
        f"""SELECT sum(weight * cost_total) / nullIf(sum(weight * cost_ideal), 0),
            quantileTDigestWeighted(0.95)(duration_ms, toUInt64(round(weight * 100))),
            {", ".join(map(_sample, ["1", *TASK_METRICS.values()]))}
        FROM tasks WHERE {where.condition()}"""
    )[0]
    tasks, *metrics = (Sample(*sums) for sums in samples)
    return Figures(tasks, dict(zip(TASK_METRICS, metrics, strict=True)), ratio, p95)


def score_figures(database: Database, where: RunFilter, name: str | None = None) -> dict[str, Sample]:
    """The pass rate of each score, with the task as the unit. By name, one with no verdicts gives its mean."""
    value = "coalesce(toFloat64(passed), value)" if name else "toFloat64(passed)"
    rows = database.rows(
        f"""SELECT name, {_sample("outcome", "task_weight")} FROM (
            SELECT name, avg({value}) AS outcome, max(weight) AS task_weight
            FROM scores WHERE {where.condition()} AND {f"name = {literal(name)}" if name else "passed IS NOT NULL"}
            GROUP BY name, service, if(session_id = '', trace_id, session_id))
        GROUP BY name ORDER BY count() DESC, name LIMIT 50"""
    )
    return {row[0]: Sample(*row[1]) for row in rows}


def transition_figures(database: Database, where: RunFilter, tasks: Sample) -> dict[tuple[str, str], Sample]:
    """For each step from one tool to the next, the share of tasks that take it."""
    columns = f"weight, arrayConcat(['{START}'], arrayFlatten({_SHAPE}), ['{END}']) AS calls"
    rows = database.rows(
        f"""SELECT pair.1, pair.2, sum(weight), sum(weight * weight) FROM (
            SELECT {columns} FROM run_rows FINAL WHERE outcome = 'run' AND session_id = '' AND {where.condition()}
            UNION ALL SELECT {columns} FROM task_rows FINAL WHERE outcome = 'run' AND {where.condition()})
        ARRAY JOIN arrayDistinct(arrayZip(arrayPopBack(calls), arrayPopFront(calls))) AS pair
        GROUP BY pair ORDER BY 3 DESC, 1, 2 LIMIT 5000"""
    )
    return {(a, b): tasks._replace(wx=min(w, tasks.w), wwx=ww, wwxx=ww) for a, b, w, ww in rows}


def path_figures(database: Database, where: RunFilter, limit: int) -> list[dict[str, Any]]:
    """Runs by the shape of their path, the dearest first. Each row also has the totals over all shapes."""
    return database.records(
        f"""SELECT {_SHAPE} AS shape, sum(weight) AS runs, sum(weight * cost_priced) AS cost,
            sumIf(weight, cost_total IS NULL) AS unpriced_runs,
            argMax(trace_id, (notEmpty(ifNull(input, '')), complete, ifNull(ok, false), session_id = '', started_at))
                AS example,
            sum(runs) OVER () AS all_runs, sum(cost) OVER () AS all_cost, sum(unpriced_runs) OVER () AS all_unpriced
        FROM run_rows FINAL WHERE outcome = 'run' AND {where.condition()}
        GROUP BY shape ORDER BY cost DESC, runs DESC, shape LIMIT {limit}"""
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

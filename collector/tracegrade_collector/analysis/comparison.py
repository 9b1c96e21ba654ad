"""Two versions or two windows, side by side."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from tracegrade._shared.formatting import figure, percent
from tracegrade_collector.analysis.differences import Difference, difference
from tracegrade_collector.analysis.fields import ComparedMetric, Comparison, Movement, Side, Transition, Transitions
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.metrics import Measured, Sample, measure, score_figures, transition_figures
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_scorers.metrics import SCORE_PREFIX, SHOWN_UNLESS_GATED, metric_named, spellings

MOST_UNKNOWN = 0.05  # a metric that is unknown for more of the tasks than this cannot pass
_FEWEST_VERDICTS = 10  # a score may apply to few of the tasks, and a rate's interval holds for small samples
_LEAST_SHIFT = 0.03
_SHOWN_TRANSITIONS = 12
_COMPARED = (
    "failure_rate",
    "tool_failure_rate",
    "loop_rate",
    "retries_per_task",
    "interventions_per_task",
    "cost_per_task",
)
_Verdict = Literal["regressed", "passed", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class Strictness:
    significance: float = 0.05  # for all metrics together, and again for all transitions together
    tolerance: float = 0.1  # the relative worsening that is tolerated, even if significant
    min_sample: int = 30
    ignore: Collection[str] = ()
    gate: Collection[str] = ()  # which of SHOWN_UNLESS_GATED decide too


def compare(database: Database, before: RunFilter, after: RunFilter, strictness: Strictness) -> Comparison:
    """The task is the unit, since its runs are alike. A shift in the transitions is no regression by itself."""
    names = {name: metric_named(name).name for name in _COMPARED}
    optional = [metric.name for metric in SHOWN_UNLESS_GATED.values()]
    old, new = (
        measure(database, side, [*names.values(), *optional, "error_rate", "tool_error_rate"])
        for side in (before, after)
    )
    deciding = {SHOWN_UNLESS_GATED[name].name for name in strictness.gate}
    names |= {name: name for name in optional if name in deciding or old[name].value or new[name].value}
    ignored = {*strictness.ignore, *optional} - deciding
    old_scores, new_scores = score_figures(database, before), score_figures(database, after)
    pairs = {name: (old[metric].known, new[metric].known) for name, metric in names.items()}
    pairs |= {SCORE_PREFIX + name: (old_scores[name], new_scores[name]) for name in old_scores if name in new_scores}
    gated = [name for name in pairs if spellings(name).isdisjoint(ignored)]
    metrics = [_metric(name, *pair, len(gated) if name in gated else 0, strictness) for name, pair in pairs.items()]
    for entry in metrics[: len(names)]:
        entry["unknown_share"] = max(side[entry["metric"]].unknown_share for side in (old, new))
    old_tasks, new_tasks = old["cost_per_task"].rows, new["cost_per_task"].rows
    transitions = _transitions(
        transition_figures(database, before, old_tasks), transition_figures(database, after, new_tasks), strictness
    )
    verdict, reason = _verdict(metrics, int(min(old_tasks.units, new_tasks.units)), strictness)
    return {
        "verdict": verdict,
        "reason": reason,
        "before": _side(old, old_tasks),
        "after": _side(new, new_tasks),
        "metrics": metrics,
        "transitions": transitions,
    }


def _side(figures: dict[str, Measured], tasks: Sample) -> Side:
    return {
        "tasks": tasks.w,
        "scored": int(tasks.units),
        "runs": figures["error_rate"].rows.w,
        "error_rate": figures["error_rate"].value,
        "tool_error_rate": figures["tool_error_rate"].value,
    }


def _moved(found: Difference, p_value: float | None = None) -> Movement:
    return {
        "before": found.before,
        "after": found.after,
        "change": found.after - found.before,
        "interval": list(found.interval),
        "p_value": p_value,
    }


def _metric(name: str, before: Sample, after: Sample, tests: int, strictness: Strictness) -> ComparedMetric:
    metric = metric_named(name)
    entry: ComparedMetric = {
        "name": name,
        "metric": metric.name,
        "before": before.mean,
        "after": after.mean,
        "change": None,
        "interval": None,
        "p_value": None,
        "verdict": "unknown",
        "gated": tests > 0,
        "unknown_share": None,
    }
    found = difference(before, after, metric.unit == "share")
    if found is None:
        return entry
    entry = {**entry, **_moved(found)}
    passing = metric.higher_is_better
    if min(before.units, after.units) < min(strictness.min_sample, _FEWEST_VERDICTS if passing else math.inf):
        return entry
    old, new = (1 - found.before, 1 - found.after) if passing else (found.before, found.after)
    p_worse = found.p_fall if passing else found.p_rise
    worse, better = (min(1.0, p * max(1, tests)) for p in (p_worse, 1 - p_worse))
    if worse < strictness.significance and new > old * (1 + strictness.tolerance):
        return {**entry, "p_value": worse, "verdict": "worse"}
    is_better = better < strictness.significance and old > new * (1 + strictness.tolerance)
    return {**entry, "p_value": worse, "verdict": "better" if is_better else "same"}


def _transitions(
    before: dict[tuple[str, str], Sample], after: dict[tuple[str, str], Sample], strictness: Strictness
) -> Transitions:
    """`distance` is the total variation between the two mixes: 0 for the same, 1 for nothing in common."""
    if not (before and after):
        return {"distance": None, "shifted": False, "changes": []}
    sides = (before, after)
    nones = [next(iter(side.values()))._replace(wx=0, wwx=0, wwxx=0) for side in sides]
    totals = [sum(sample.wx for sample in side.values()) for side in sides]
    pairs = sorted(before.keys() | after.keys())
    enough = min(none.units for none in nones) >= strictness.min_sample
    distance = 0.0
    changes: list[Transition] = []
    for pair in pairs:
        old, new = (side.get(pair, none) for side, none in zip(sides, nones, strict=True))
        distance += abs(old.wx / totals[0] - new.wx / totals[1]) / 2
        if found := difference(old, new, is_rate=True):
            p_value = min(1.0, 2 * min(found.p_rise, found.p_fall) * len(pairs))
            shifted = enough and p_value < strictness.significance and abs(found.after - found.before) >= _LEAST_SHIFT
            changes.append({"from": pair[0], "to": pair[1], **_moved(found, p_value), "shifted": shifted})
    changes.sort(key=lambda entry: (not entry["shifted"], -abs(entry["change"] or 0)))
    return {"distance": distance, "shifted": changes[0]["shifted"], "changes": changes[:_SHOWN_TRANSITIONS]}


def _verdict(metrics: list[ComparedMetric], fewest: int, strictness: Strictness) -> tuple[_Verdict, str]:
    gated = [entry for entry in metrics if entry["gated"]]
    if fewest < strictness.min_sample:
        return "inconclusive", f"one side has only {fewest} of the {strictness.min_sample} scored tasks needed"
    if worse := [entry for entry in gated if entry["verdict"] == "worse"]:
        return "regressed", "; ".join(map(_movement, worse))
    for entry in gated:
        if (entry["unknown_share"] or 0) > MOST_UNKNOWN:
            return "inconclusive", f"{entry['name']} is unknown for {percent(entry['unknown_share'])} of the tasks"
    if all(entry["verdict"] == "unknown" for entry in gated):
        return "inconclusive", "no metric could be compared"
    return "passed", "no metric is significantly worse"


def _movement(entry: ComparedMetric) -> str:
    metric = metric_named(entry["name"])
    return f"{metric.label} went from {figure(entry['before'], metric.unit)} to {figure(entry['after'], metric.unit)}"

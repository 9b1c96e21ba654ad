"""Two versions or two windows, side by side."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tracegrade_collector.analysis.differences import Difference, difference
from tracegrade_collector.analysis.metrics import label_of, unit_of
from tracegrade_collector.analysis.wording import figure, percent
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.metrics import Sample, score_figures, task_figures, transition_figures
from tracegrade_collector.store.queries.runs import RunFilter

MOST_UNKNOWN = 0.05  # of the tasks, beyond which a metric decides nothing in their favour
_FEWEST_VERDICTS = 10  # a score may apply to few of the tasks, and a rate's interval holds for small samples
_LEAST_SHIFT = 0.03
_SHOWN_TRANSITIONS = 12

Entry = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Strictness:
    significance: float = 0.05  # for all metrics together, and again for all transitions together
    tolerance: float = 0.1  # the relative worsening that is let pass, however sure
    min_sample: int = 30
    ignore: Collection[str] = ()


def compare(database: Database, before: RunFilter, after: RunFilter, strictness: Strictness) -> Entry:
    """The verdict is `regressed`, `passed` or `inconclusive`. A shift in the transitions is no regression by itself."""
    old, new = task_figures(database, before), task_figures(database, after)
    old_scores, new_scores = score_figures(database, before), score_figures(database, after)
    pairs = {name: (old.metrics[name], new.metrics[name]) for name in old.metrics}
    pairs |= {f"score:{name}": (old_scores[name], new_scores[name]) for name in old_scores if name in new_scores}
    gated = [name for name in pairs if not {name, name.removeprefix("score:")} & set(strictness.ignore)]
    metrics = [_metric(name, *pair, len(gated) if name in gated else 0, strictness) for name, pair in pairs.items()]
    for entry in metrics[: len(old.metrics)]:
        entry["unknown_share"] = max(side.unknown_share(entry["name"]) for side in (old, new))
    transitions = _transitions(
        transition_figures(database, before, old.tasks), transition_figures(database, after, new.tasks), strictness
    )
    verdict, reason = _verdict(metrics, int(min(old.tasks.units, new.tasks.units)), strictness)
    return {
        "verdict": verdict,
        "reason": reason,
        "before": {"tasks": old.tasks.w, "scored": int(old.tasks.units)},
        "after": {"tasks": new.tasks.w, "scored": int(new.tasks.units)},
        "metrics": metrics,
        "transitions": transitions,
    }


def _figures(found: Difference) -> Entry:
    change = found.after - found.before
    return {"before": found.before, "after": found.after, "change": change, "interval": list(found.interval)}


def _metric(name: str, before: Sample, after: Sample, tests: int, strictness: Strictness) -> Entry:
    entry: Entry = {"name": name, "before": before.mean, "after": after.mean, "change": None, "interval": None}
    entry |= {"p_value": None, "verdict": "unknown", "gated": tests > 0, "unknown_share": None}
    found = difference(before, after, unit_of(name) == "share")
    if found is None:
        return entry
    entry |= _figures(found)
    passing = name.startswith("score:")
    if min(before.units, after.units) < min(strictness.min_sample, _FEWEST_VERDICTS if passing else math.inf):
        return entry
    old, new = (1 - found.before, 1 - found.after) if passing else (found.before, found.after)
    p_worse = found.p_fall if passing else found.p_rise
    worse, better = (min(1.0, p * max(1, tests)) for p in (p_worse, 1 - p_worse))
    if worse < strictness.significance and new > old * (1 + strictness.tolerance):
        verdict = "worse"
    else:
        verdict = "better" if better < strictness.significance and old > new * (1 + strictness.tolerance) else "same"
    return entry | {"p_value": worse, "verdict": verdict}


def _transitions(
    before: dict[tuple[str, str], Sample], after: dict[tuple[str, str], Sample], strictness: Strictness
) -> Entry:
    """`distance` is the total variation between the two mixes: 0 for the same, 1 for nothing in common."""
    if not (before and after):
        return {"distance": None, "shifted": False, "changes": []}
    sides = (before, after)
    nones = [next(iter(side.values()))._replace(wx=0, wwx=0, wwxx=0) for side in sides]
    totals = [sum(sample.wx for sample in side.values()) for side in sides]
    pairs = sorted(before.keys() | after.keys())
    enough = min(none.units for none in nones) >= strictness.min_sample
    distance, changes = 0.0, []
    for pair in pairs:
        old, new = (side.get(pair, none) for side, none in zip(sides, nones, strict=True))
        distance += abs(old.wx / totals[0] - new.wx / totals[1]) / 2
        if found := difference(old, new, is_rate=True):
            p_value = min(1.0, 2 * min(found.p_rise, found.p_fall) * len(pairs))
            shifted = enough and p_value < strictness.significance and abs(found.after - found.before) >= _LEAST_SHIFT
            changes.append({"from": pair[0], "to": pair[1], **_figures(found), "p_value": p_value, "shifted": shifted})
    changes.sort(key=lambda entry: (not entry["shifted"], -abs(entry["change"])))
    return {"distance": distance, "shifted": changes[0]["shifted"], "changes": changes[:_SHOWN_TRANSITIONS]}


def _verdict(metrics: list[Entry], fewest: int, strictness: Strictness) -> tuple[str, str]:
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


def _movement(entry: Entry) -> str:
    old, new = (figure(entry[side], unit_of(entry["name"])) for side in ("before", "after"))
    return f"{label_of(entry['name'])} went from {old} to {new}"

"""Checks and reviewers, measured against the reviews."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, groupby

from tracegrade_collector.analysis.outcome.fields import Accuracy, CheckKind, CheckOutcome, CheckVersion, ReviewerPair
from tracegrade_collector.store.reviews.outcomes import ReviewedTask, ScoreTotals
from tracegrade_collector.store.reviews.verdicts import Review
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.statistics.agreement import Pair, agreement
from tracegrade_scorers.statistics.failure_rate import FEWEST_REVIEWS

_MOST_PAIRS = 100


def accuracy(verdicts: Iterable[tuple[ReviewedTask, bool]]) -> Accuracy:
    """Each task comes with whether the check flagged it."""
    given = sorted(verdicts)
    drawn = [Pair(flagged, task.failed, task.weight) for task, flagged in given if task.weight]
    return {
        **agreement(drawn or (Pair(flagged, task.failed) for task, flagged in given)),
        "checked": len(drawn) >= FEWEST_REVIEWS,
        "hand_picked": bool(given and not drawn),
        "disagreements": [
            {"trace_id": task.trace_id, "flagged": flagged} for task, flagged in given if flagged != task.failed
        ],
    }


def signal_outcomes(totals: Mapping[str, tuple[float, float]], reviewed: Sequence[ReviewedTask]) -> list[CheckOutcome]:
    outcomes: list[CheckOutcome] = []
    for name, (tasks, flagged) in totals.items():
        measured = accuracy((task, name in task.signals) for task in reviewed if name not in task.unchecked_signals)
        only: CheckVersion = {"version": None, "tasks": tasks, "flagged": flagged, **measured}
        outcomes.append({"name": name, "kind": "signal", **only, "versions": [only]})
    return outcomes


def score_outcomes(
    totals: Iterable[ScoreTotals], reviewed: Sequence[ReviewedTask], config: Config
) -> list[CheckOutcome]:
    by_id = {task.trace_id: task for task in reviewed}
    kinds: dict[str | None, CheckKind] = {rule.name: "rule" for rule in config.rules}
    kinds |= {entry.name: "judge" for entry in config.scorers if entry.judge}
    outcomes: list[CheckOutcome] = []
    for name, own in groupby(totals, lambda each: each.name):
        newest, *older = own
        versions: list[CheckVersion] = [
            {
                "version": each.version or None,
                "tasks": each.tasks,
                "flagged": each.flagged,
                **accuracy((by_id[trace_id], flagged) for trace_id, flagged in each.verdicts if trace_id in by_id),
            }
            for each in (newest, *older)
        ]
        outcomes.append(
            {
                "name": name,
                "kind": "outside" if newest.outside else kinds.get(name, "scorer"),
                **versions[0],
                "tasks": sum(each["tasks"] for each in versions),
                "flagged": sum(each["flagged"] for each in versions),
                "versions": versions,
            }
        )
    return outcomes


def reviewer_pairs(reviews: Iterable[Review]) -> list[ReviewerPair]:
    """Those who share the most tasks come first."""
    names: dict[str, str] = {}
    by_task: dict[str, dict[str, bool]] = defaultdict(dict)
    for review in reviews:
        if review["passed"] is not None:
            name = names.setdefault(review["reviewer"].lower(), review["reviewer"])
            by_task[review["trace_id"]][name] = not review["passed"]
    shared: dict[tuple[str, str], dict[str, Pair]] = defaultdict(dict)
    for trace_id, failed in by_task.items():
        for one, other in combinations(sorted(failed)[:_MOST_PAIRS], 2):
            shared[one, other][trace_id] = Pair(failed[one], failed[other])
    pairs: list[ReviewerPair] = []
    for reviewers, tasks in sorted(shared.items(), key=lambda item: (-len(item[1]), item[0]))[:_MOST_PAIRS]:
        found = agreement(tasks.values())
        pairs.append(
            {
                "reviewers": list(reviewers),
                "tasks": len(tasks),
                "agreement": 1 - found["disagreed"] / len(tasks),
                "kappa": found["kappa"],
                "kappa_interval": found["kappa_interval"],
                "disagreements": [trace_id for trace_id, pair in tasks.items() if pair.flagged != pair.failed],
            }
        )
    return pairs

"""The outcome of the tasks that match a filter."""

from collections.abc import Sequence

from tracegrade_collector.analysis.outcome import wording
from tracegrade_collector.analysis.outcome.accuracy import reviewer_pairs, score_outcomes, signal_outcomes
from tracegrade_collector.analysis.outcome.fields import FailureRate, Outcome
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews import outcomes
from tracegrade_collector.store.reviews.verdicts import list_reviews
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.statistics.failure_rate import TaskGroup, estimate_failure_rate

_MOST_VERSIONS = 50
_NO_FACTS = outcomes.TaskFacts(None, None, None)


def outcome_of(database: Database, where: RunFilter, config: Config) -> Outcome:
    groups, facts = outcomes.groups_by_version(database, where), outcomes.task_facts(database, where)
    whole = _failure_rate([group for own in groups.values() for group in own], facts.pop(None, _NO_FACTS))
    reviews = list_reviews(database, where)
    reviewed = outcomes.reviewed_tasks(database, where) if reviews else []
    hand_picked = sum(task.weight is None for task in reviewed)
    skipped = len({review["trace_id"] for review in reviews} - {task.trace_id for task in reviewed})
    return {
        **whole,
        "headline": wording.headline(whole),
        "notes": list(wording.notes(whole, hand_picked, skipped)),
        "hand_picked": hand_picked,
        "skipped": skipped,
        "versions": [
            {"version": version or None, **_failure_rate(groups[version or ""], own)}
            for version, own in list(facts.items())[:_MOST_VERSIONS]
        ],
        "checks": [
            *score_outcomes(outcomes.score_totals(database, where), reviewed, config),
            *signal_outcomes(outcomes.signal_totals(database, where), reviewed),
        ],
        "reviewers": reviewer_pairs(reviews),
    }


def judge_notes(database: Database, where: RunFilter, config: Config) -> dict[str, str]:
    """By the name of each judge, whether its newest version has been checked against reviews."""
    notes = {entry.name: wording.trust(None) for entry in config.scorers if entry.judge and entry.name}
    if notes and (reviewed := outcomes.reviewed_tasks(database, where)):
        for check in score_outcomes(outcomes.score_totals(database, where), reviewed, config):
            if check["name"] in notes:
                notes[check["name"]] = wording.trust(check)
    return notes


def _failure_rate(groups: Sequence[TaskGroup], facts: outcomes.TaskFacts) -> FailureRate:
    estimate = estimate_failure_rate(groups)

    def per_success(rate: float | None) -> float | None:
        return None if rate is None or rate >= 1 or facts.cost_per_task is None else facts.cost_per_task / (1 - rate)

    cost = per_success(estimate.rate)
    return {
        "tasks": estimate.tasks,
        "covered": estimate.covered,
        "reviewed": estimate.reviewed,
        "failure_rate": estimate.rate,
        "low": estimate.low,
        "high": estimate.high,
        "reviews_to_halve": estimate.reviews_to_halve,
        "flagged": sum(group.stored * group.weight for group in groups if group.flagged),
        "error_rate": facts.error_rate,
        "cost_per_task": facts.cost_per_task,
        "unpriced_share": facts.unpriced_share,
        "cost_per_success": cost,
        "cost_per_success_interval": None if cost is None else [per_success(estimate.low), per_success(estimate.high)],
    }

"""Applies the rules, scorers and judges to a replayed task."""

from collections.abc import Iterable
from dataclasses import replace

from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.results import Miss
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score, is_broken
from tracegrade_scorers.statistics.formulas import mean_of_known


def apply_checks(checks: Iterable[Check], task: Graded, config: Config) -> tuple[dict[str, Score], list[Miss]]:
    """The scores of the checks that cover the task, and the misses among them. A gate ignores sampling rates."""
    scores, misses = {}, []
    turns = [task] if len(task.runs) == 1 else []
    for check in checks:
        if check.level == "run" and not turns:
            turns = [grade([run], config) for run in task.runs]
        given = [
            check.score(part) for part in (turns if check.level == "run" else [task]) if check.selector.covers(part)
        ]
        if not given:
            continue
        objections = [score for score in given if _objects(check, score)]
        if objections:
            # A turn that failed settles it, whatever is unknown about another.
            worst = scores[check.name] = min(objections, key=lambda score: score.passed is None)
            kind = "rule" if check.kind == "rule" else "scorer"
            misses.append(Miss(kind, f"{kind} {check.name}: {worst.reason or 'failed'}", unknown=worst.passed is None))
        else:
            best = max(given, key=lambda score: (score.passed is not None, score.value is not None))
            scores[check.name] = replace(best, value=mean_of_known(score.value for score in given))
    return scores, misses


def _objects(check: Check, score: Score) -> bool:
    """A scorer may give a bare number, or nothing. A rule or a judge must give a verdict."""
    return score.passed is False or is_broken(score) if check.kind == "scorer" else not score.passed

"""Seeded simulations of the failure rate's estimate: its bias, and how often its interval covers the truth.

Each trial makes up tasks with known outcomes, draws queues as the store does, and gives the reviews to the estimator.

Run: python -m benchmarks.outcome_simulation [TRIALS]
"""

import heapq
import math
import random
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from tracegrade_collector.store.reviews.sample import FEWEST_IN_ORDER, LEAST_ANSWERED
from tracegrade_scorers.statistics.agreement import Pair, agreement
from tracegrade_scorers.statistics.failure_rate import Estimate, TaskGroup, estimate_failure_rate
from tracegrade_scorers.statistics.formulas import wilson
from tracegrade_scorers.statistics.sampling import draw_times, flagged_boost


class Draw(NamedTuple):
    size: int = 50
    answered: int | None = None
    among: str = "all"  # or "early", the first half of the tasks, or "flagged"


@dataclass(frozen=True)
class Condition:
    rate: float = 0.3
    late_rate: float | None = None  # of the second half of the tasks
    recall: float = 0.7  # the judge's chance of flagging a failure
    false_alarms: float = 0.05  # and a success
    kept: float = 1  # the collector's sampling, which keeps every task with an error
    draws: Sequence[Draw] = (Draw(),)
    hand_picked: int = 0  # failures that someone opened and reviewed
    tasks: int = 2000


CONDITIONS = {
    "A good judge": Condition(recall=0.95, false_alarms=0.03),
    "A lenient judge": Condition(recall=0.6, false_alarms=0.03),
    "A harsh judge": Condition(recall=0.95, false_alarms=0.4),
    "A useless judge": Condition(recall=0.3, false_alarms=0.3),
    "No checks": Condition(recall=0, false_alarms=0),
    "Only 20 reviews": Condition(draws=[Draw(20)]),
    "2% fail": Condition(rate=0.02, recall=0.5, false_alarms=0.02),
    "0.3% fail": Condition(rate=0.003, recall=0, false_alarms=0),
    "5% fail, 400 reviews": Condition(rate=0.05, recall=0.5, false_alarms=0.02, draws=[Draw(400)], tasks=10_000),
    "The collector keeps 10%": Condition(kept=0.1, tasks=10_000),
    "A half-done queue": Condition(draws=[Draw(100, 50)]),
    "100 hand-picked failures mixed in": Condition(draws=[Draw(100, 50)], hand_picked=100, tasks=500),
    "A second queue, after failures tripled": Condition(0.15, 0.45, draws=[Draw(among="early"), Draw()]),
    "No second queue, after failures tripled": Condition(0.15, 0.45, draws=[Draw(among="early")]),
    "A second queue of flagged tasks only": Condition(draws=[Draw(), Draw(among="flagged")]),
}


class Task(NamedTuple):
    number: int
    failed: bool
    flagged: bool
    weight: float


@dataclass
class Trial:
    truth: float
    tasks: list[Task]
    chances: dict[Task, float] = field(default_factory=dict)
    sample: set[Task] = field(default_factory=set)

    def estimate(self) -> Estimate:
        groups = Counter(
            (task.flagged, task.weight, self.chances.get(task, 0), task.failed if task in self.sample else None)
            for task in self.tasks
        )
        return estimate_failure_rate([TaskGroup(*group, count) for group, count in groups.items()])


def counted(queue: Sequence[object], named: Collection[object], answered: Collection[object]) -> list[object]:
    """The items whose reviews count, by the rule in the store's SQL. A test holds the two together."""
    seen = done = reach = 0
    for position, item in enumerate(queue, 1):
        if item not in named:
            seen, done = seen + 1, done + (item in answered)
            if item in answered and done >= max(LEAST_ANSWERED * seen, min(FEWEST_IN_ORDER, len(queue))):
                reach = position
    return [item for position, item in enumerate(queue, 1) if item in answered and (item in named or position <= reach)]


def trial(condition: Condition, luck: random.Random) -> Trial:
    tasks, failures, half = [], 0, condition.tasks // 2
    for number in range(condition.tasks):
        failed = luck.random() < ((number >= half and condition.late_rate) or condition.rate)
        failures += failed
        flagged = luck.random() < (condition.recall if failed else condition.false_alarms)
        kept = 1 if failed and flagged and luck.random() < 0.5 else condition.kept
        if luck.random() < kept:
            tasks.append(Task(number, failed, flagged, 1 / kept))
    result = Trial(failures / condition.tasks, tasks)
    picked = set(luck.sample([task for task in tasks if task.failed], condition.hand_picked))
    frames = {"all": tasks, "early": [t for t in tasks if t.number < half], "flagged": [t for t in tasks if t.flagged]}
    exposure: Counter[Task] = Counter()
    for draw in condition.draws:
        frame = frames[draw.among]
        boost = flagged_boost(*(sum(task.weight for task in frame if task.flagged == side) for side in (True, False)))
        sizes = {task: task.weight * (boost if task.flagged else 1) for task in frame}
        pool = {task: size for task, size in sizes.items() if task not in result.sample}
        queue = heapq.nsmallest(draw.size, pool, key=lambda task, pool=pool: luck.expovariate(pool[task]))
        named = set(queue[: draw.answered])
        answers = counted(queue, named, named | picked)
        reached = draw_times(Counter(pool.values()), len(queue))[len(answers) - 1]
        exposure.update({task: size * reached for task, size in sizes.items()})
        result.sample.update(answers)
    result.chances = {task: 1 - math.exp(-total) for task, total in exposure.items()}
    return result


class Result(NamedTuple):
    coverage: float
    bias: float
    width: float
    against_reviews_alone: float  # the width, over that of Wilson's interval for as many reviews
    checks_bias: float  # of taking the flagged share for the failure rate
    precision_coverage: float | None
    recall_coverage: float | None
    kappa_coverage: float | None


def simulate(name: str, trials: int, smaller: int = 1) -> Result:
    """`smaller` divides the number of tasks, for a quicker run."""
    luck, rows = random.Random(name), []
    condition = replace(CONDITIONS[name], tasks=max(500, CONDITIONS[name].tasks // smaller))
    for _ in range(trials):
        one = trial(condition, luck)
        found = one.estimate()
        low, high = wilson(one.truth, found.reviewed)
        truths = agreement(Pair(task.flagged, task.failed, task.weight) for task in one.tasks)
        seen = agreement(Pair(task.flagged, task.failed, task.weight / one.chances[task]) for task in one.sample)
        intervals = [(truths[key], seen[f"{key}_interval"]) for key in ("precision", "recall", "kappa")]
        rows.append(
            (
                found.low <= one.truth <= found.high,
                found.rate - one.truth,
                found.high - found.low,
                (found.high - found.low) / (high - low),
                sum(task.weight for task in one.tasks if task.flagged) / found.tasks - one.truth,
                *(ends and ends[0] - 1e-9 <= truth <= ends[1] + 1e-9 for truth, ends in intervals),
            )
        )
    known = ([value for value in column if value is not None] for column in zip(*rows, strict=True))
    return Result(*(fmean(column) if column else None for column in known))


def main(trials: int) -> None:
    print(f"{trials:,} trials each. A true 95% shows as 95 ± {196 * math.sqrt(0.0475 / trials):.1f}%.\n")
    print("| Condition | Covered | Bias | Width | Against reviews alone | Checks' bias | Precision | Recall | Kappa |")
    print("|---" * 9 + "|")
    for name in CONDITIONS:
        found = simulate(name, trials)
        cells = [f"{found.coverage:.1%}", f"{100 * found.bias:+.1f}", f"{100 * found.width:.0f}"]
        cells += [f"{found.against_reviews_alone:.2f}", f"{100 * found.checks_bias:+.1f}"]
        cells += ["" if share is None else f"{share:.0%}" for share in found[-3:]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)

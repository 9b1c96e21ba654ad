"""Seeded simulations of the gate: how often --baseline is wrong, and what --adaptive saves.

Run: python benchmarks/gate_simulation.py [TRIALS]
"""

import random
import sys
from collections.abc import Sequence

from tracegrade_scorers.gate.adaptive import worth_repeating
from tracegrade_scorers.gate.report import conclude, heading
from tracegrade_scorers.gate.results import Attempt, CaseResults, TaskKind
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE, limits_for
from tracegrade_scorers.model.graded import Cost
from tracegrade_scorers.statistics.formulas import chance_of_fall

ITERATIONS = 15


def case_rates(luck: random.Random, cases: int, mean: float) -> list[float]:
    """Cases differ: most nearly always succeed, and a few are much worse."""
    return [luck.betavariate(4 * mean, 4 * (1 - mean)) for _ in range(cases)]


def alarm_rate(cases: int, drop: float, trials: int, mean: float = 0.9) -> float:
    """How often a fall of `drop` in the suite's success rate is called a regression."""
    luck = random.Random(f"baseline/{cases}/{drop}/{mean}")

    def successes(rate: float) -> int:
        return sum(luck.random() < rate for _ in range(ITERATIONS))

    alarms = 0
    for _ in range(trials):
        rates = case_rates(luck, cases, mean)
        strata = [(successes(rate), ITERATIONS, successes(rate * (1 - drop / mean)), ITERATIONS) for rate in rates]
        alarms += chance_of_fall(strata) <= SIGNIFICANCE
    return alarms / trials


def adaptive_outcome(cases: int, scenarios: int, mean: float, trials: int) -> tuple[float, float]:
    """The share of runs saved, and of verdicts that agree with the same runs played to the end."""
    luck = random.Random(f"adaptive/{cases}/{scenarios}/{mean}")
    kinds: list[TaskKind] = ["case" if number < cases else "scenario" for number in range(cases + scenarios)]
    about = heading("simulation", None)
    used = agreed = 0
    for _ in range(trials):
        rates = case_rates(luck, len(kinds), mean)
        full = [
            CaseResults(str(number), kind, [_attempt(luck, rate) for _ in range(ITERATIONS)])
            for number, (kind, rate) in enumerate(zip(kinds, rates, strict=True))
        ]
        early = [CaseResults(result.id, result.kind) for result in full]
        limits = limits_for(None, full)
        while chosen := _unfinished(worth_repeating(early, limits.values, ITERATIONS)):
            for result in chosen:
                result.attempts.append(full[int(result.id)].attempts[len(result.attempts)])
        used += sum(len(result.attempts) for result in early)
        agreed += conclude(about, early, limits, None).passed == conclude(about, full, limits, None).passed
    return 1 - used / (trials * len(kinds) * ITERATIONS), agreed / trials


def _unfinished(results: Sequence[CaseResults]) -> list[CaseResults]:
    return [result for result in results if len(result.attempts) < ITERATIONS]


def _attempt(luck: random.Random, rate: float) -> Attempt:
    success = luck.random() < rate
    path = ("a", "b") if success and luck.random() < 0.92 else ("a", luck.choice("cd"), "b")
    cost = 0.01 * luck.lognormvariate(0, 0.4)
    return Attempt(success, path, 2000 * luck.lognormvariate(0, 0.25), Cost(cost, ideal=cost), llm_calls=3)


def main(trials: int) -> None:
    drops = (0, 0.03, 0.05, 0.1, 0.2, 0.3)
    print(f"--baseline: share of {4 * trials} trials called a regression, by the true fall from 90%")
    print("tasks " + "".join(f"{drop:>8.0%}" for drop in drops))
    for cases in (3, 10, 50):
        print(f"{cases:>5} " + "".join(f"{alarm_rate(cases, drop, 4 * trials):>8.1%}" for drop in drops))
    print(f"\n--adaptive: {trials} trials with the default thresholds\ncases scenarios success   saved  agreed")
    for cases, scenarios in ((50, 3), (10, 0)):
        for mean in (0.98, 0.95, 0.85, 0.7, 0.5):
            saved, agreed = adaptive_outcome(cases, scenarios, mean, trials)
            print(f"{cases:>5} {scenarios:>9} {mean:>7.0%} {saved:>7.0%} {agreed:>7.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)

"""How each rule and scorer fared over many runs, for a terminal."""

from collections import Counter, defaultdict

from rich.text import Text

from tracegrade._shared.terminal import one_line
from tracegrade_scorers.model.graded import Graded


class ScoresTable:
    def __init__(self) -> None:
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[str, str] = {}

    def add(self, graded: Graded) -> None:
        for name, score in graded.scores.items():
            measured = "unknown" if score.value is None else "measured"
            outcome = {True: "passed", False: "failed", None: measured}[score.passed]
            self._outcomes[name][outcome] += 1
            if outcome in ("failed", "unknown") and score.reason:
                self._examples.setdefault(name, f" ({graded.runs[0].trace_id[:8]}: {one_line(score.reason, 90)})")

    def lines(self) -> list[Text]:
        return [
            Text(
                f"{one_line(name, 60)}: "
                + ", ".join(f"{times:,} {outcome}" for outcome, times in sorted(outcomes.items()))
                + self._examples.get(name, ""),
                "red" if outcomes["failed"] else "",
            )
            for name, outcomes in self._outcomes.items()
        ]

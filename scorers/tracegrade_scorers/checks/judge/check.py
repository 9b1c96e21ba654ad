"""A judge from the config's `[[scorers]]`."""

import hashlib
import threading

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.checks.judge.verdicts import Judge, judge_version
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.ready_criteria import in_words
from tracegrade_scorers.config.scoring import ScorerEntry
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score, error_score, is_broken


class JudgeCheck(Check):
    """Spends at most the entry's `max_cost_per_day` in this process.

    It connects when the first run needs it, so a judge whose scope takes no run needs no key.
    """

    kind = "judge"
    background_threads = 4

    def __init__(self, entry: ScorerEntry, config: Config) -> None:
        assert entry.name and entry.judge and entry.max_cost_per_day is not None and config.judge
        meaning = judge_version(config.judge.model) + in_words(entry.judge)
        version = hashlib.sha256(meaning.encode(errors="replace")).hexdigest()[:8]
        super().__init__(entry.name, version, entry.level, entry)
        self.criterion, self.cap = entry.judge, entry.max_cost_per_day
        self.judge: Judge | None = None
        self._config = config
        self._connecting = threading.Lock()

    def connect(self) -> Judge:
        with self._connecting:
            try:
                self.judge = self.judge or Judge(self._config, self.cap)
            except TracegradeError as error:
                raise TracegradeError(f"the scorer '{self.name}' cannot run: {error}") from None
            return self.judge

    def _score(self, graded: Graded) -> Score:
        score = self.connect().verdict(self.criterion, graded)
        return error_score(score.reason or "") if is_broken(score) else score

    def close(self) -> None:
        if self.judge:
            self.judge.client.close()

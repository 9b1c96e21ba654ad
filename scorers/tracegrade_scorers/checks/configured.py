"""The rules and the user's scorers of the config file, as both `tracegrade score` and the collector apply them."""

from contextlib import ExitStack, closing

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.isolated import IsolatedScorer
from tracegrade_scorers.checks.rules import RuleScorer
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.scoring import GOLDEN_PATH, ScorerEntry
from tracegrade_scorers.model.graded import Graded, Score


class OwnScorer:
    """One that cannot be imported has a `fault`, and gives an error for every run until it can."""

    def __init__(self, entry: ScorerEntry) -> None:
        assert entry.use is not None
        self._process = IsolatedScorer(entry.use, entry.timeout)
        self.fault: TracegradeError | None = None
        try:
            self._process.start()
        except TracegradeError as error:
            self.fault = error
        self.name, self.level = entry.name or self._process.name, entry.level
        self.takes = Selector(self.name, entry).takes

    @property
    def version(self) -> str:
        return self._process.version

    def score(self, graded: Graded) -> Score:
        return self._process.score(graded)

    def close(self) -> None:
        self._process.close()


class ConfiguredScorers:
    """Judges are left out: they cost money, and their cap is kept by the collector."""

    def __init__(self, config: Config) -> None:
        self._scorers: list[RuleScorer | OwnScorer] = list(map(RuleScorer, config.rules))
        names = {GOLDEN_PATH, *(rule.name for rule in config.rules), *(one.name for one in config.scorers if one.judge)}
        with ExitStack() as stack:
            for entry in (one for one in config.scorers if one.use):
                own = stack.enter_context(closing(OwnScorer(entry)))
                if own.fault:
                    raise own.fault
                if own.name in names:
                    raise TracegradeError(f"{entry.use}: the name '{own.name}' is taken. Give the scorer another")
                names.add(own.name)
                self._scorers.append(own)
            self.close = stack.pop_all().close

    def apply(self, graded: Graded, as_task: bool) -> Graded:
        """A run outside any conversation is a task too."""
        levels = ("run", "task") if not graded.runs[0].session_id else ("task",) if as_task else ("run",)
        for scorer in self._scorers:
            if scorer.level in levels and scorer.takes(graded):
                graded.scores.setdefault(scorer.name, scorer.score(graded))
        return graded

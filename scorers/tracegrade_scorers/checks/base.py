"""What every check has in common, whether it runs on a file, in a replay or in production."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.scoring import Level, Selection
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score, error_score

CheckKind = Literal["rule", "golden_path", "scorer", "judge"]


class Check(ABC):
    """Gives a run or a conversation a score. Safe to use from several threads.

    `version` changes whenever the check's meaning does.
    """

    kind: ClassVar[CheckKind]
    # How many threads production gives it. With none it runs inside the scoring loop, so it must be quick.
    background_threads: ClassVar[int] = 0

    def __init__(self, name: str, version: str, level: Level, selection: Selection) -> None:
        self.name, self.version, self.level = name, version, level
        self.selector = Selector(selection)

    def takes(self, graded: Graded) -> bool:
        """Whether the run is both in the check's scope and in its sample."""
        return self.selector.covers(graded) and self.selector.draws(graded, self.name)

    def score(self, graded: Graded) -> Score:
        """A check that fails gives a score with the status `error`. Only a fault in its set-up is raised."""
        try:
            score = self._score(graded)
        except TracegradeError:
            raise
        except Exception as error:
            score = error_score(error)
        return replace(score, version=self.version)

    @abstractmethod
    def _score(self, graded: Graded) -> Score: ...

    def close(self) -> None:  # noqa: B027 (most checks hold nothing)
        """Free the processes and connections that it holds."""

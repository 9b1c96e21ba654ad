"""The one place where checks are loaded, for `score`, for `eval` and for production."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.checks.golden_path import GoldenPath, GoldenPathCheck
from tracegrade_scorers.checks.isolated import IsolatedCheck
from tracegrade_scorers.checks.judge.check import JudgeCheck
from tracegrade_scorers.checks.rules import RuleCheck
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.scoring import GOLDEN_PATH, ScorerEntry

logger = logging.getLogger(__name__)


class Checks:
    """Checks with different names. Closing it closes them all."""

    def __init__(self) -> None:
        self._by_name: dict[str, Check] = {}

    def add(self, check: Check) -> None:
        """The same scorer may be named twice, as in the config and by `--scorer`. The first is kept."""
        earlier = self._by_name.setdefault(check.name, check)
        if earlier is not check:
            check.close()
            if type(earlier) is type(check) or earlier.version != check.version:
                raise TracegradeError(
                    f"the name '{check.name}' is taken: two scorers are named '{check.name}'. "
                    "Give one another, in the config or with @scorer(name=...)."
                )

    def __iter__(self) -> Iterator[Check]:
        return iter(self._by_name.values())

    def close(self) -> None:
        for check in self:
            check.close()


def load_checks(
    config: Config,
    *,
    given: Sequence[Check] = (),
    golden_paths: Sequence[GoldenPath] | None = None,
    make_judge: Callable[[ScorerEntry, Config], Check] = JudgeCheck,
    survive_import_errors: bool = False,
) -> Checks:
    """The `given` checks, then the config's rules, the golden paths, and the config's scorers and judges.

    A running collector survives a scorer that cannot be imported: that scorer's scores are then errors.
    """
    with ExitStack() as on_failure:
        checks = on_failure.enter_context(closing(Checks()))
        for check in (*given, *map(RuleCheck, config.rules)):
            checks.add(check)
        if golden_paths is not None:
            checks.add(GoldenPathCheck(golden_paths, config.suite))
        for entry in config.scorers:
            checks.add(make_judge(entry, config) if entry.judge else _own_scorer(entry, survive_import_errors))
        on_failure.pop_all()
    return checks


def _own_scorer(entry: ScorerEntry, survive_import_errors: bool) -> Check:
    check = IsolatedCheck(entry)
    if check.import_error:
        if not survive_import_errors:
            raise check.import_error
        logger.error("%s", check.import_error)
    if check.name == GOLDEN_PATH:
        check.close()
        raise TracegradeError(f"{entry.use}: the name '{GOLDEN_PATH}' is taken. Give the scorer another")
    return check

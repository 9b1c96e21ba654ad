"""Where rules, custom scorers, judges and periodic jobs join the scoring loop: add them in `extensions`."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Literal

from tracegrade_collector.common.settings import Settings
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.outside_scores import place_verdicts
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.graded import Graded, Score


@dataclass(slots=True)
class LiveScore(Score):
    """A score with the columns that the `scores` view adds."""

    version: str = ""
    status: Literal["ok", "unknown", "error", "timeout", "pending"] = "ok"
    source: str = "scorer"


@dataclass(frozen=True)
class Scorer:
    """`score` is given a whole batch, and adds to the `scores` of each. It holds up the loop while it runs."""

    name: str
    score: Callable[[Sequence[Graded]], None]


@dataclass(frozen=True)
class Job:
    """Runs in a thread of its own, beside the loop."""

    name: str
    every_seconds: float
    run: Callable[[], None]


@dataclass(frozen=True)
class Extensions:
    run_scorers: list[Scorer] = field(default_factory=list)
    task_scorers: list[Scorer] = field(default_factory=list)  # conversations, and runs outside any
    jobs: list[Job] = field(default_factory=list)
    # Held while scoring, so that a rescore and the loop never write one trace or conversation at once.
    scoring: AbstractContextManager[object] = field(default_factory=threading.RLock)
    resources: ExitStack = field(default_factory=ExitStack)  # the scorers' threads and processes


def check_extensions(settings: Settings, config: Config) -> None:
    """Refuses a faulty suite or scorer before the collector listens."""
    from tracegrade_collector.pipeline.wiring import check  # which imports this module

    check(settings, config)


def extensions(context: Context) -> Extensions:
    from tracegrade_collector.pipeline.wiring import add_production

    added = Extensions(
        jobs=[Job("place_verdicts", 15, lambda: place_verdicts(context.database, int(context.clock() * 1000)))],
    )
    add_production(context, added)
    return added

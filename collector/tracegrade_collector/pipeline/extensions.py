"""What runs in and beside the scoring loop. `wiring` makes it from the config."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

from tracegrade_collector.pipeline.workers import Workers
from tracegrade_scorers.checks.base import Check


@dataclass(frozen=True)
class Job:
    """Runs in a thread of its own, beside the loop."""

    name: str
    every_seconds: float
    run: Callable[[], None]


@dataclass(frozen=True)
class Extensions:
    checks: list[Check] = field(default_factory=list)  # each holds up the loop while it scores
    jobs: list[Job] = field(default_factory=list)
    workers: Workers | None = None  # without them, the scoring process grades by itself
    # Held while scoring, so that a rescore and the loop never write one trace or conversation at once.
    scoring: AbstractContextManager[object] = field(default_factory=threading.RLock)
    resources: ExitStack = field(default_factory=ExitStack)  # the checks' threads and processes

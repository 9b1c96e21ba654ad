"""The store, with the settings and the clock that go with it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tracegrade_collector.common.settings import Settings
from tracegrade_collector.store.engine.database import Database
from tracegrade_scorers.config.model import Config


@dataclass(frozen=True)
class Context:
    """What the pipeline, the alerts and the routes all work with. `clock` gives Unix seconds."""

    database: Database
    settings: Settings
    config: Config
    clock: Callable[[], float] = time.time

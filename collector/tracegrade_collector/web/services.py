"""What a route can ask for: give it a parameter of the type `Services`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from tracegrade_collector.access import Access
from tracegrade_collector.live.extensions import Context
from tracegrade_collector.live.progress import Progress
from tracegrade_collector.metrics import Metrics
from tracegrade_collector.otlp.intake import Intake
from tracegrade_collector.otlp.stamps import Stamps
from tracegrade_collector.store.checkpoints import load_progress
from tracegrade_collector.store.outside_sql import OutsideSql


@dataclass(frozen=True, kw_only=True)
class Parts(Context):
    access: Access
    stamps: Stamps
    intake: Intake
    metrics: Metrics
    outside_sql: OutsideSql

    def progress(self) -> Progress:
        """Of all scoring, whichever collectors do it."""
        alone = "scorer" in self.settings.roles and self.settings.shard.of == 1
        return self.metrics.progress if alone else load_progress(self.database)


async def _parts(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


Services = Annotated[Parts, Depends(_parts)]
TraceId = Annotated[str, Path(description="32 hex digits", max_length=64)]

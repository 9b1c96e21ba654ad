"""What a route can ask for: give it a parameter of the type `InjectedState`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from tracegrade_collector.analysis.topics.finder import TopicFinder
from tracegrade_collector.common.access import Access
from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.ingest.intake import Intake
from tracegrade_collector.ingest.stamps import Stamps
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.queries.outside_sql import OutsideSql
from tracegrade_collector.store.state.checkpoints import load_progress


@dataclass(frozen=True, kw_only=True)
class AppState(Context):
    access: Access
    stamps: Stamps
    intake: Intake
    metrics: Metrics
    outside_sql: OutsideSql
    topics: TopicFinder

    def progress(self) -> Progress:
        """Of all scoring, whichever collectors do it."""
        alone = "scorer" in self.settings.roles and self.settings.shard.of == 1
        return self.metrics.progress if alone else load_progress(self.database)


async def _state(request: Request) -> AppState:
    state: AppState = request.app.state.collector
    return state


InjectedState = Annotated[AppState, Depends(_state)]
TraceId = Annotated[str, Path(description="32 hex digits", max_length=64)]

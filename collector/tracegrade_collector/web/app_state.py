"""What a route can ask for: give it a parameter of the type `InjectedState`."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Path, Request

from tracegrade_collector.analysis.topics.finder import TopicFinder
from tracegrade_collector.common.access import Access
from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.principals import ANYONE, Principal
from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.ingest.intake import Intake
from tracegrade_collector.ingest.stamps import Stamps
from tracegrade_collector.store.access.narrowed import NarrowedDatabase
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.outside_sql import OutsideSql
from tracegrade_collector.store.state.checkpoints import load_progress


@dataclass(frozen=True, kw_only=True)
class AppState(Context):
    """A route's `database` holds only what its `principal` may see.

    `whole_store` is not narrowed. A route that uses it must itself keep within the principal's narrowing.
    """

    whole_store: Database
    principal: Principal = ANYONE
    access: Access
    stamps: Stamps
    intake: Intake
    metrics: Metrics
    outside_sql: OutsideSql | None  # it cannot be narrowed
    topics: TopicFinder

    def for_principal(self, principal: Principal) -> "AppState":
        if not principal.narrowing:
            return replace(self, principal=principal)
        database = NarrowedDatabase(self.whole_store, principal.narrowing)
        return replace(self, principal=principal, database=database, outside_sql=None)

    def progress(self) -> Progress:
        """Of all scoring, whichever collectors do it."""
        alone = "scorer" in self.settings.roles and self.settings.shard.of == 1
        return self.metrics.progress if alone else load_progress(self.database)


async def _state(request: Request) -> AppState:
    state: AppState = request.app.state.collector
    return state.for_principal(request.user)


InjectedState = Annotated[AppState, Depends(_state)]
TraceId = Annotated[str, Path(description="32 hex digits", max_length=64)]

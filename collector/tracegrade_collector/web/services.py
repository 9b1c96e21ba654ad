"""What a route can ask for: give it a parameter of the type `Services`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from tracegrade_collector.live.extensions import Context
from tracegrade_collector.metrics import Metrics
from tracegrade_collector.otlp.intake import Intake
from tracegrade_collector.store.outside_sql import OutsideSql


@dataclass(frozen=True, kw_only=True)
class Parts(Context):
    intake: Intake
    metrics: Metrics
    outside_sql: OutsideSql


async def _parts(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


Services = Annotated[Parts, Depends(_parts)]
TraceId = Annotated[str, Path(description="32 hex digits", max_length=64)]

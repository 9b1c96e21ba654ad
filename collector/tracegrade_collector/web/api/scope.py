"""The period and the names that an analysis is narrowed to."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from tracegrade_collector.common.time_parsing import parse_moment
from tracegrade_collector.store.queries.metrics import Window
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.web.api.runs import Filter
from tracegrade_collector.web.app_state import AppState, InjectedState

Moment = Annotated[str | None, Query(description="An ISO 8601 time, or an age such as 24h")]


def period_of(state: AppState, since: str | None, until: str | None) -> tuple[int | None, int | None]:
    now = state.clock()
    try:
        since_ms, until_ms = (parse_moment(text, now) if text else None for text in (since, until))
    except ValueError as error:
        raise HTTPException(400, str(error)) from error
    if since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise HTTPException(400, f"the start ({since}) must lie before the end ({until})")
    return since_ms, until_ms


async def _scope(
    state: InjectedState,
    since: Moment = "24h",
    until: Moment = None,
    service: str | None = None,
    agent: str | None = None,
    version: str | None = None,
    environment: str | None = None,
    tenant: str | None = None,
    user: str | None = None,
) -> Window:
    names = {"service": service, "agent": agent, "version": version, "environment": environment, "tenant": tenant}
    names["user"] = user
    since_ms, until_ms = period_of(state, since, until)
    return Window(names={key: value for key, value in names.items() if value}, since_ms=since_ms, until_ms=until_ms)


async def _recent(state: InjectedState, request: Request, where: Filter) -> RunFilter:
    """Every filter of the list of runs. Without `since`, the last 24 hours."""
    since_ms, until_ms = period_of(state, request.query_params.get("since", "24h"), request.query_params.get("until"))
    return replace(where, since_ms=since_ms, until_ms=until_ms)


InjectedWindow = Annotated[Window, Depends(_scope)]
RecentRuns = Annotated[RunFilter, Depends(_recent)]

"""The period and the filters that a request is narrowed to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.time_parsing import parse_period
from tracegrade_collector.store.queries.metrics import Window
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.queries.search_terms import search_terms
from tracegrade_collector.web.api.bad_parameters import BadParameter
from tracegrade_collector.web.app_state import AppState, InjectedState
from tracegrade_scorers.model.graded import Flag
from tracegrade_scorers.model.signal import SignalChoice

Moment = Annotated[str | None, Query(description="An ISO 8601 time, or an age such as 24h")]

_SEARCH = "A phrase in a request, answer, tool argument, error or name. Also several in quotes, and filters as user:ana"


def period_of(state: AppState, since: str | None, until: str | None) -> tuple[int | None, int | None]:
    since_ms, until_ms = _bounds(state, since, until)
    if until and since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise BadParameter("until", until, f"the start ({since}) must lie before the end ({until})")
    return since_ms, until_ms


def _bounds(state: AppState, since: str | None, until: str | None) -> tuple[int | None, int | None]:
    """In any order: a list whose period ends before it starts is only empty."""
    now = state.clock()
    with _about("until", until):  # first, since a page works the start out from it
        parse_period(None, until, now)
    with _about("since", since):
        return parse_period(since, until, now)


@contextmanager
def _about(name: str, value: str | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, TracegradeError) as error:
        raise BadParameter(name, value or "", str(error)) from error


async def run_filter(
    state: InjectedState,
    service: str | None = None,
    agent: str | None = None,
    version: str | None = None,
    environment: str | None = None,
    user: str | None = None,
    tenant: str | None = None,
    session: str | None = None,
    ok: bool | None = None,
    flag: Annotated[list[Flag] | None, Query()] = None,
    signal: Annotated[list[SignalChoice] | None, Query()] = None,
    tool: Annotated[list[str] | None, Query()] = None,
    path: Annotated[str | None, Query(description="The whole path, with commas between the tools")] = None,
    metadata: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
    failed_score: Annotated[str | None, Query(description="The name of a rule, scorer or outside verdict")] = None,
    topic: Annotated[str | None, Query(max_length=64, description="An id from /api/topics, or any run's")] = None,
    q: Annotated[str | None, Query(description=_SEARCH)] = None,
    since: Moment = None,
    until: Moment = None,
) -> RunFilter:
    names = {"service": service, "agent": agent, "version": version, "environment": environment}
    names |= {"user": user, "tenant": tenant, "session_id": session}
    for pair in metadata or ():
        if "=" not in pair:
            raise BadParameter("metadata", pair, "it must be KEY=VALUE")
    since_ms, until_ms = _bounds(state, since, until)
    with _about("q", q):
        search_terms(q or "")
    where = RunFilter(
        names={name: value for name, value in names.items() if value},
        ok=ok,
        flags=flag or (),
        signals=signal or (),
        tools=tool or (),
        path=None if path is None else [name.strip() for name in path.split(",") if name.strip()],
        metadata=dict(pair.split("=", 1) for pair in metadata or ()),
        failed_score=failed_score,
        text=q,
        since_ms=since_ms,
        until_ms=until_ms,
    )
    if not topic:
        return where
    trace_ids = await run_in_threadpool(state.topics.runs_of, state.database, where, topic.strip().lower())
    if trace_ids is None:
        raise BadParameter("topic", topic, "no stored run has this id. The list of topics has today's ids", 404)
    return replace(where, trace_ids=trace_ids)


Filter = Annotated[RunFilter, Depends(run_filter)]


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

"""Findings, spend, comparisons and coverage."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query

from tracegrade_collector.moments import parse_moment
from tracegrade_collector.production.findings import findings
from tracegrade_collector.store.runs import RunFilter
from tracegrade_collector.store.spend import Dimension, spend_by, total_spend
from tracegrade_collector.web import cases
from tracegrade_collector.web.services import Parts, Services

router = APIRouter(tags=["analysis"])
router.include_router(cases.router)

Moment = Annotated[str | None, Query(description="An ISO 8601 time, or an age such as 24h")]


def moment(services: Parts, text: str | None) -> int | None:
    try:
        return parse_moment(text, services.clock()) if text else None
    except ValueError as error:
        raise HTTPException(400, str(error)) from error


async def _scope(
    services: Services,
    since: Moment = "24h",
    until: Moment = None,
    service: str | None = None,
    agent: str | None = None,
    version: str | None = None,
    environment: str | None = None,
    tenant: str | None = None,
) -> RunFilter:
    names = {"service": service, "agent": agent, "version": version, "environment": environment, "tenant": tenant}
    since_ms, until_ms = moment(services, since), moment(services, until)
    if since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise HTTPException(400, f"since ({since}) must lie before until ({until})")
    return RunFilter(names={key: value for key, value in names.items() if value}, since_ms=since_ms, until_ms=until_ms)


Scope = Annotated[RunFilter, Depends(_scope)]
Limit = Annotated[int, Query(ge=1, le=10_000)]


@router.get("/api/findings")
def ranked_findings(services: Services, where: Scope, limit: Limit = 20) -> dict[str, Any]:
    """Where the money and the failures go, worst first."""
    return findings(services.database, where, int(services.clock() * 1000), limit, ())


@router.get("/api/cost")
def cost(services: Services, where: Scope, by: Dimension = "service", limit: Limit = 100) -> dict[str, Any]:
    """Spend and waste. `cost` is that of the priced calls, and `unpriced_share` the share of calls left out."""

    def figures(row: dict[str, Any]) -> dict[str, Any]:
        counts = {key: row[key] for key in ("tasks", "calls")}
        return {**counts, "cost": row["spend"], "waste": row["wasted"], "unpriced_share": row["unpriced_share"]}

    rows = spend_by(services.database, by, where, limit)
    return {
        "by": by,
        "rows": [{"name": row["name"] or None, **figures(row)} for row in rows],
        "groups": rows[0]["groups"] if rows else 0,
        "total": figures(total_spend(services.database, where)),
    }

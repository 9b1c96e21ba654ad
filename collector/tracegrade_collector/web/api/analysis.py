"""Findings, spend, comparisons and coverage."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query

from tracegrade_collector.analysis.comparison import Strictness, compare
from tracegrade_collector.analysis.fields import Comparison, Findings, SpendReport
from tracegrade_collector.analysis.findings import findings
from tracegrade_collector.analysis.outcome.report import judge_notes
from tracegrade_collector.analysis.spend import spend_report
from tracegrade_collector.common.dimensions import DIMENSIONS, parse_dimensions
from tracegrade_collector.store.queries.metrics import Window, path_figures, releases
from tracegrade_collector.web.api import cases, operations
from tracegrade_collector.web.api.scope import InjectedWindow, RecentRuns, period_of
from tracegrade_collector.web.app_state import AppState, InjectedState
from tracegrade_scorers.metrics import SCORE_PREFIX
from tracegrade_scorers.model.signal import SignalChoice

router = APIRouter(tags=["analysis"])
router.include_router(cases.router)
router.include_router(operations.router)

Limit = Annotated[int, Query(ge=1, le=50_000)]
Side = Annotated[str | None, Query(description="A service.version, or a window such as 48h..24h")]


@router.get("/api/findings")
def ranked_findings(state: InjectedState, where: RecentRuns, limit: Limit = 20) -> Findings:
    """Where the money and the failures go, worst first."""
    grave = [rule.name for rule in state.config.rules if rule.grave]
    result = findings(state.database, where, int(state.clock() * 1000), limit, grave)
    of_scores = [finding for finding in result["findings"] if finding["kind"] == "score"]
    judges = judge_notes(state.database, where, state.config) if of_scores else {}
    for finding in of_scores:
        if note := judges.get(finding["score"] or ""):
            finding["title"] += f" (a judge, {note})"
    return result


@router.get("/api/cost")
def cost(
    state: InjectedState,
    where: RecentRuns,
    by: Annotated[str, Query(description=f"One or more, with commas, of: {', '.join(DIMENSIONS)}")] = "service",
    limit: Limit = 100,
    success: Annotated[str | None, Query(description="The score whose verdict says that a task succeeded")] = None,
) -> SpendReport:
    """Spend and waste, by the time and the names of the run that spent it."""
    try:
        dimensions = parse_dimensions(by)
    except ValueError as error:
        raise HTTPException(400, f"by: {error}") from error
    report = spend_report(state.database, dimensions, where, limit, success)
    if success and (note := judge_notes(state.database, where, state.config).get(success)):
        report["success_judge"] = note
    return report


@router.get("/api/paths")
def paths(state: InjectedState, where: InjectedWindow, limit: Limit = 20_000) -> dict[str, Any]:
    """Runs by path, the most expensive first. A path is a list of lists of parallel calls, without retries."""

    def figures(runs: float, cost: float, unpriced: float) -> dict[str, Any]:
        known = cost > 0 or unpriced < runs
        return {"runs": runs, "cost": cost if known else None, "unpriced_share": unpriced / runs if runs else None}

    rows = path_figures(state.database, where, limit)
    return {
        **(figures(rows[0].all_runs, rows[0].all_cost, rows[0].all_unpriced) if rows else figures(0, 0, 0)),
        "paths": [
            {"path": row.shape, **figures(row.runs, row.cost, row.unpriced_runs), "example": row.example}
            for row in rows
        ],
    }


@router.get("/api/compare")
def comparison(
    state: InjectedState,
    where: InjectedWindow,
    before: Side = None,
    after: Side = None,
    tolerance: Annotated[float, Query(ge=0, le=100)] = Strictness.tolerance,
    min_sample: Annotated[int, Query(ge=2)] = Strictness.min_sample,
    ignore: Annotated[list[str] | None, Query(description="Metrics and scores that do not decide")] = None,
    gate: Annotated[list[SignalChoice | Literal["latency"]] | None, Query(description="What decides too")] = None,
) -> Comparison:
    """Two versions within the period, or two windows. With neither side, the two newest versions."""
    if bool(before) != bool(after):
        raise HTTPException(400, "give both sides, or neither for the two newest versions")
    if not (before and after and ".." in before and ".." in after):
        where, before, after = _versions(state, where, before, after)
    if before == after:
        raise HTTPException(400, "the two sides are the same")
    strictness = Strictness(tolerance=tolerance, min_sample=min_sample, ignore=ignore or (), gate=gate or ())
    result = compare(state.database, _side(state, where, before), _side(state, where, after), strictness)
    result["before"]["name"], result["after"]["name"] = before, after
    judges = judge_notes(state.database, where, state.config)
    for entry in result["metrics"]:
        if entry["name"].startswith(SCORE_PREFIX) and (note := judges.get(entry["name"].removeprefix(SCORE_PREFIX))):
            entry["judge"] = note
    return {"service": where.names.get("service"), **result}


def _versions(state: AppState, where: Window, before: str | None, after: str | None) -> tuple[Window, str, str]:
    """Versions of different services have nothing to do with each other, so one service must be meant."""
    released = {
        service: [version for version, _ in versions if version]
        for service, versions in releases(state.database, where).items()
    }
    named = {side for side in (before, after) if side and ".." not in side}
    fitting = {service: had for service, had in released.items() if (named <= set(had) if named else len(had) > 1)}
    if len(fitting) > 1:
        raise HTTPException(400, f"name the service: {', '.join(sorted(fitting)[:10])}")
    if not fitting:
        seen = "; ".join(
            f"{service} has {', '.join(had[-6:]) or 'none'}" for service, had in list(released.items())[:6]
        )
        wanted = " and ".join(sorted(named)) or "two versions"
        raise HTTPException(404, f"no service has runs of {wanted} in this period ({seen or 'there are no runs'})")
    [(service, had)] = fitting.items()
    return where.having(service=service), before or had[-2], after or had[-1]


def _side(state: AppState, where: Window, side: str) -> Window:
    if ".." not in side:
        return where.having(version=side)
    since, until = re.sub(r"(?i)now$", "", side).split("..", 1)
    since_ms, until_ms = period_of(state, since, until)
    return replace(where, since_ms=since_ms, until_ms=until_ms)

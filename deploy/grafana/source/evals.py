"""The dashboard of golden replays."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source.panels import SHARE, USD, board, chart, choices, listing
from deploy.grafana.source.sql import MAX_COST_PER_TASK, chosen
from tracegrade_scorers.suite.model import DEFAULT_LIMITS

_DIMENSIONS = ("suite", "service", "agent", "version", "branch")
_EVALS = f"FROM evals\nWHERE $__timeFilter(time) AND {chosen(*_DIMENSIONS)}"


def _by_suite(metric: str) -> str:
    return f'SELECT time, suite, {metric} AS "{metric.replace("_", " ")}"\n{_EVALS} AND in_trend\nORDER BY time'


def golden_evals() -> Dashboard:
    by_commit = f"""SELECT time AS "Time", left(commit, 10) AS "Commit", branch AS "Branch", suite AS "Suite",
    multiIf(passed IS NULL, 'inconclusive', passed, 'passed', 'not passed') AS "Verdict",
    multiIf(narrowed, 'partial', partial, 'stopped early', uncommitted, 'uncommitted', '') AS "Left out of the trend",
    accuracy AS "Accuracy",
    reliability AS "Reliability", cost_per_task AS "Cost per task", cost_ratio AS "Ratio",
    scenario_success_rate AS "Scenario success", human_interventions_per_scenario AS "Interventions", runs AS "Runs"
{_EVALS}
ORDER BY time DESC LIMIT 200"""
    line = " The line is the default threshold."
    accuracy, reliability, scenarios = (
        DEFAULT_LIMITS[name] for name in ("minAccuracy", "minReliability", "minScenarioSuccessRate")
    )
    panels = [
        listing("By commit", "Reports stored with `tracegrade eval --url`.", by_commit),
        chart("1. Accuracy", "Runs that succeed." + line, _by_suite("accuracy"), SHARE, limit=accuracy, floor=True),
        chart(
            "2. Reliability", "The composite." + line, _by_suite("reliability"), SHARE, limit=reliability, floor=True
        ),
        chart("3. Cost per task", "The mean." + line, _by_suite("cost_per_task"), USD, limit=MAX_COST_PER_TASK),
        chart(
            "4. Scenarios", "Success." + line, _by_suite("scenario_success_rate"), SHARE, limit=scenarios, floor=True
        ),
    ]
    return board("evals", "Golden evals", choices("evals WHERE $__timeFilter(time)", _DIMENSIONS), panels, "30d")

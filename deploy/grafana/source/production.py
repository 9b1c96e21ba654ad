"""Dashboards of production runs."""

from typing import Any

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source import outcome, sql
from deploy.grafana.source.panels import COUNT, MS, SHARE, USD, board, chart, choices, figure, graph, listing
from deploy.grafana.source.sql import joined, listed, over_time, window
from tracegrade_collector.store.queries.aggregates import mean, measure_of, metric_sql, total
from tracegrade_collector.store.queries.spend import CHARGES_OF, charge_columns
from tracegrade_scorers.metrics import METRICS

RUNS, TASKS = window("runs"), window("tasks")
_A_TASK = "A task is a run, or all the runs of one session. It counts once, at the time of its first run. "
_WASTE = "Spend that an ideal run would not have had. It belongs to the run that paid it."
_UNPRICED = "Model calls with no price or no usage. They are in no sum."
_UNITS = {"usd": USD, "share": SHARE, "ms": MS, "number": "suffix:×"}
ERROR_RATE, WASTE, RATIO = metric_sql("error_rate"), metric_sql("waste"), metric_sql("cost_ratio")


def _metric(name: str, title: str, about: str, limit: float | None = None, width: int = 4) -> Any:
    source = window(measure_of(name).view)
    return figure(title, about, metric_sql(name), source, _UNITS[METRICS[name].unit], limit, width)


def overview() -> Dashboard:
    failed = "Of the runs whose root span arrived, those in which it has an error."
    cost = _A_TASK + "Tasks with an unknown cost are left out; see Unpriced."
    latency = f'{metric_sql("p50_run_duration_ms")} AS "Median", {metric_sql("p95_run_duration_ms")} AS "p95"'
    checks = f"{outcome.score_name()} AS scorer, {mean('passed')} AS passed_share"
    estimated = "From reviews of tasks that were drawn at random, with a 95% interval. Errors are only a part of it."
    panels = [
        listing("Failure rate", estimated, outcome.headline(), height=4),
        figure("Runs", "Traces with a model call or a tool call.", "sum(weight)", RUNS, COUNT),
        _metric("error_rate", "Error rate", failed, sql.MAX_ERROR_RATE),
        _metric("cost_per_task", "Cost per task", cost, sql.MAX_COST_PER_TASK),
        _metric("waste", "Waste", _WASTE),
        _metric("p95_run_duration_ms", "Latency, p95", "The duration of a run."),
        _metric("unpriced_call_share", "Unpriced", _UNPRICED, 1e-9),
        chart(
            "Runs over time",
            failed,
            over_time('sumIf(weight, ok IS NULL OR ok) AS "No error", sumIf(weight, ok = false) AS "Error"', RUNS),
            COUNT,
            bars=True,
        ),
        chart(
            "Error rate over time",
            failed,
            over_time(f'{ERROR_RATE} AS "Errors", {mean("loops > 0")} AS "Looped"', RUNS),
            SHARE,
            limit=sql.MAX_ERROR_RATE,
        ),
        chart(
            "Cost per task over time",
            cost,
            over_time(f'{metric_sql("cost_per_task")} AS "Actual", {mean("cost_ideal")} AS "Ideal"', TASKS),
            USD,
            limit=sql.MAX_COST_PER_TASK,
        ),
        chart("Latency over time", "The duration of a run.", over_time(latency, RUNS), MS),
        chart(
            "Cost against the ideal run",
            "Above 3×, the agent has a design problem.",
            over_time(f'{RATIO} AS "Ratio"', TASKS),
            "suffix:×",
            limit=sql.MAX_COST_RATIO,
        ),
        chart(
            "Scores that pass",
            "Rules, scorers, judges and outside verdicts. Those without a verdict are left out. Unchecked: fewer than "
            "20 drawn reviews say whether the score can be trusted.",
            over_time(checks, window("scores"), by="scorer"),
            SHARE,
        ),
        listing("Failure rate by version", estimated, outcome.by_version(), height=6),
        listing(
            "Latest runs with an error",
            failed,
            f'SELECT {listed()}, error AS "Error"\n{RUNS} AND ok = false\nORDER BY started_at DESC LIMIT 100',
        ),
    ]
    return board("overview", "Overview", choices(), panels)


def cost_and_retries() -> Dashboard:
    parts = {"Retries": "retry", "Failed tools": "failed_tool", "Redundant calls": "redundant", "Carried": "carried"}
    by_part = ", ".join(
        f"""ifNull(sumIf(weight * waste, waste_kind = '{part}'), 0) AS "{title}\"""" for title, part in parts.items()
    )
    per_task = ", ".join(
        f'{mean(column)} AS "{title}"'
        for title, column in (("Retries", "retries"), ("Identical", "identical_retries"), ("Repeats", "repeated_calls"))
    )
    carried = "Carried is an estimate of what failed and redundant exchanges cost by staying in the prompt."
    model, tool = charge_columns("model"), charge_columns("tool")
    by_model = f"""SELECT model AS "Model", {model["calls"]} AS "Calls", {model["input_tokens"]} AS "Tokens in",
    {model["output_tokens"]} AS "Tokens out", {model["cost"]} AS "Spend", {model["waste"]} AS "Waste",
    {model["unpriced_share"]} AS "Unpriced"
{window("charges", CHARGES_OF["model"])}
GROUP BY model ORDER BY "Spend" DESC, model LIMIT 100"""
    retries, repeats = (total(f"wasted_calls * (waste_kind = '{kind}')") for kind in ("retry", "redundant"))
    by_tool = f"""SELECT tool AS "Tool", {tool["calls"]} AS "Calls",
    {tool["failed_calls"]} / nullIf("Calls", 0) AS "Failed", {retries} AS "Retries", {repeats} AS "Redundant",
    {tool["cost"]} AS "Spend", {tool["waste"]} AS "Waste", {tool["unpriced_share"]} AS "Unpriced"
{window("charges", CHARGES_OF["tool"])}
GROUP BY tool ORDER BY "Waste" DESC, "Spend" DESC, tool LIMIT 100"""

    def by(dimension: str) -> str:
        name = f'"{dimension.capitalize()}"'
        return f"""SELECT {name}, "Runs", "Spend", "Waste", "Unpriced", "Tasks", "Cost per task", "Ratio"
FROM (SELECT {dimension} AS {name}, sum(weight) AS "Runs", {metric_sql("spend")} AS "Spend", {WASTE} AS "Waste",
    {metric_sql("unpriced_call_share")} AS "Unpriced"
{RUNS} GROUP BY {dimension}) AS spent
LEFT JOIN (SELECT {dimension} AS {name}, sum(weight) AS "Tasks", {metric_sql("cost_per_task")} AS "Cost per task",
    {RATIO} AS "Ratio"
{TASKS} GROUP BY {dimension}) AS begun USING ({name})
ORDER BY "Spend" DESC, {name} LIMIT 100"""

    runaway = window("runs", "hasAny(flags, ['over_3x', 'all_waste'])")
    panels = [
        _metric("spend", "Spend", "All calls that have a price.", width=6),
        _metric("waste", "Waste", _WASTE, width=6),
        _metric("cost_ratio", "Ratio", _A_TASK + "Total cost over ideal cost.", sql.MAX_COST_RATIO, 6),
        _metric("unpriced_call_share", "Unpriced", _UNPRICED, 1e-9, 6),
        chart(
            "The parts of the waste", carried, over_time(by_part, window("charges", "kind = 'waste'")), USD, bars=True
        ),
        chart("Retries per task", _A_TASK + "Most retries cross turns.", over_time(per_task, TASKS), COUNT),
        listing("By model", "What each model was paid, and wasted.", by_model, 12),
        listing("By tool", "The waste that each tool's calls caused.", by_tool, 12),
        listing("By tenant", _A_TASK, by("tenant"), 12),
        listing("By version", "By `service.version`.", by("version"), 12),
        listing(
            "Runs above 3×",
            "Runs that cost more than three times their ideal, or were nothing but waste.",
            f"SELECT {listed()}\n{runaway}\nORDER BY waste_in_task DESC LIMIT 100",
        ),
    ]
    return board("cost", "Cost and retries", choices(), panels)


def action_paths() -> Dashboard:
    def paths(source: str) -> str:
        grouped = f"""SELECT {joined()} AS "Path", sum(weight) AS "Runs", {ERROR_RATE} AS "Errors",
    {metric_sql("cost_per_run")} AS "Cost per run", {WASTE} AS "Waste",
    {metric_sql("unpriced_call_share")} AS "Unpriced",
    min(started_at) AS "First seen", argMax(trace_id, started_at) AS latest_trace
{source}
GROUP BY path ORDER BY "Runs" DESC, "Path" LIMIT 50"""
        return f"SELECT * EXCEPT latest_trace, latest_trace AS trace_id\nFROM ({grouped})"

    before = (
        f"started_at < $__fromTime AND started_at >= $__fromTime - INTERVAL 7 DAY AND {sql.chosen(*sql.DIMENSIONS)}"
    )
    new = window("runs", f"cityHash64(path) NOT IN (SELECT cityHash64(path) FROM runs WHERE {before})")
    moves = f"""(SELECT weight,
    arrayJoin(arrayZip(arrayPushFront(path, '(start)'), arrayPushBack(path, '(end)'))) AS move
{RUNS})"""
    edges = f"""SELECT toString(cityHash64(move)) AS id, move.1 AS source, move.2 AS target, sum(weight) AS mainstat
FROM {moves}
GROUP BY move ORDER BY mainstat DESC, id LIMIT 150"""
    nodes = f"""SELECT arrayJoin(arrayDistinct([source, target])) AS id, id AS title,
    sumIf(calls, target = id OR id = '(start)') AS mainstat
FROM (SELECT source, target, mainstat AS calls FROM ({edges}))
GROUP BY id ORDER BY id"""
    stuck = mean("has(flags, 'stuck')")
    loops = f'{metric_sql("loop_rate")} AS "Loop", {stuck} AS "Stuck"'
    panels = [
        listing("Most common paths", "The tools that a run called, in order.", paths(RUNS)),
        listing("New paths", "Not taken in the 7 days before this time range.", paths(new)),
        chart("Tasks that loop", "Stuck: one tool failed three times in a row.", over_time(loops, TASKS), SHARE),
        listing(
            "Loops",
            "One call was redundant twice, or failed three times with the same error.",
            f"SELECT {listed('cost_waste', 'retries')}\n{TASKS} AND loops > 0\nORDER BY cost_waste DESC LIMIT 100",
            12,
        ),
        graph("From tool to tool", "The 150 most common moves, with how often each was made.", nodes, edges),
    ]
    return board("paths", "Action paths", choices(), panels)

"""Dashboards of production runs."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source import sql
from deploy.grafana.source.panels import COUNT, MS, SHARE, USD, board, chart, choices, figure, graph, listing
from deploy.grafana.source.sql import joined, mean, over_time, percentile, share, window

RUNS, TASKS = window("runs"), window("tasks")
_A_TASK = "A task is a run, or all the runs of one session. "


def overview() -> Dashboard:
    failed = "Of the runs whose root span arrived, those in which it has an error."
    cost = _A_TASK + "Tasks with an unknown cost are left out; see Unpriced."
    waste = "Spend that an ideal run would not have had, across the turns of a conversation."
    latency = f'{percentile(0.5)} AS "Median", {percentile(0.95)} AS "p95"'
    checks = f"toString(name) AS scorer, {share('passed = true', 'passed IS NOT NULL')} AS passed_share"
    panels = [
        figure("Runs", "Traces with a model call or a tool call.", "sum(weight)", RUNS, COUNT),
        figure("Failure rate", failed, sql.FAILURE_RATE, RUNS, SHARE, sql.MAX_FAILURE_RATE),
        figure("Cost per task", cost, mean("cost_total"), TASKS, USD, sql.MAX_COST_PER_TASK),
        figure("Waste", waste, sql.WASTE, TASKS, USD),
        figure("Latency, p95", "The duration of a run.", percentile(0.95), RUNS, MS),
        figure("Unpriced", "Tasks in which a model call has no price or no usage.", sql.UNPRICED, TASKS, SHARE, 1e-9),
        chart(
            "Runs over time",
            failed,
            over_time('sumIf(weight, ok IS NULL OR ok) AS "Not failed", sumIf(weight, ok = false) AS "Failed"', RUNS),
            COUNT,
            bars=True,
        ),
        chart(
            "Failure rate over time",
            failed,
            over_time(f'{sql.FAILURE_RATE} AS "Failed", {share("loops > 0")} AS "Looped"', RUNS),
            SHARE,
            limit=sql.MAX_FAILURE_RATE,
        ),
        chart(
            "Cost per task over time",
            cost,
            over_time(f'{mean("cost_total")} AS "Actual", {mean("cost_ideal")} AS "Ideal"', TASKS),
            USD,
            limit=sql.MAX_COST_PER_TASK,
        ),
        chart("Latency over time", "The duration of a run.", over_time(latency, RUNS), MS),
        chart(
            "Cost against the ideal run",
            "Above 3×, the agent has a design problem.",
            over_time(f'{sql.RATIO} AS "Ratio"', TASKS),
            "suffix:×",
            limit=sql.MAX_COST_RATIO,
        ),
        chart(
            "Scores that pass",
            "Rules, scorers, judges and outside verdicts. Those without a verdict are left out.",
            over_time(checks, window("scores"), by="scorer"),
            SHARE,
        ),
        listing(
            "Latest failed runs",
            failed,
            f'SELECT {sql.RUN_COLUMNS}, error AS "Error"\n{RUNS} AND ok = false\nORDER BY started_at DESC LIMIT 100',
        ),
    ]
    return board("overview", "Overview", choices(), panels)


def cost_and_retries() -> Dashboard:
    parts = {"Retries": "retry", "Failed tools": "failed_tool", "Redundant calls": "redundant", "Carried": "carried"}
    by_part = ", ".join(f'sum(weight * cost_{part}) AS "{title}"' for title, part in parts.items())
    per_task = ", ".join(
        f'{mean(column)} AS "{title}"'
        for title, column in (("Retries", "retries"), ("Identical", "identical_retries"), ("Repeats", "repeated_calls"))
    )
    carried = "Carried is an estimate of what failed and redundant exchanges cost by staying in the prompt."
    by_model = f"""SELECT model AS "Model", sum(weight) AS "Calls", sum(weight * input_tokens) AS "Tokens in",
    sum(weight * output_tokens) AS "Tokens out", sum(weight * cost) AS "Spend", sum(weight * waste) AS "Waste",
    {share("cost IS NULL")} AS "Unpriced"
{window("task_steps", "kind = 'model'")}
GROUP BY model ORDER BY "Spend" DESC LIMIT 100"""
    by_tool = f"""SELECT tool AS "Tool", sum(weight) AS "Calls", {share("ok = false")} AS "Failed",
    sumIf(weight, retry) AS "Retries", sumIf(weight, redundant) AS "Redundant", sum(weight * waste) AS "Waste",
    {share("cost IS NULL")} AS "Unpriced"
{window("task_steps", "kind = 'tool'")}
GROUP BY tool ORDER BY "Waste" DESC LIMIT 100"""

    def by(dimension: str) -> str:
        return f"""SELECT {dimension} AS "{dimension.capitalize()}", sum(weight) AS "Tasks", {sql.SPEND} AS "Spend",
    {mean("cost_total")} AS "Cost per task", {sql.WASTE} AS "Waste", {sql.RATIO} AS "Ratio",
    {sql.UNPRICED} AS "Unpriced"
{TASKS}
GROUP BY {dimension} ORDER BY "Spend" DESC LIMIT 100"""

    runaway = window("runs", "hasAny(flags, ['over_3x', 'all_waste'])")
    panels = [
        figure("Spend", "All model calls that have a price.", sql.SPEND, TASKS, USD, width=6),
        figure("Waste", "Spend that an ideal run would not have had.", sql.WASTE, TASKS, USD, width=6),
        figure("Ratio", "Total cost over ideal cost.", sql.RATIO, TASKS, "suffix:×", sql.MAX_COST_RATIO, 6),
        figure("Unpriced", "Tasks whose cost is not fully known.", sql.UNPRICED, TASKS, SHARE, 1e-9, 6),
        chart("The parts of the waste", carried, over_time(by_part, TASKS), USD, bars=True),
        chart("Retries per task", _A_TASK + "Most retries cross turns.", over_time(per_task, TASKS), COUNT),
        listing("By model", "What each model was paid, and wasted.", by_model, 12),
        listing("By tool", "The waste that each tool's calls caused.", by_tool, 12),
        listing("By tenant", _A_TASK, by("tenant"), 12),
        listing("By version", "By `service.version`.", by("version"), 12),
        listing(
            "Runs above 3×",
            "Runs that cost more than three times their ideal, or were nothing but waste.",
            f"SELECT {sql.RUN_COLUMNS}\n{runaway}\nORDER BY cost_waste DESC LIMIT 100",
        ),
    ]
    return board("cost", "Cost and retries", choices(), panels)


def action_paths() -> Dashboard:
    def paths(source: str) -> str:
        grouped = f"""SELECT {joined()} AS "Path", sum(weight) AS "Runs", {sql.FAILURE_RATE} AS "Failed",
    {mean("cost_total")} AS "Cost per run", {sql.WASTE} AS "Waste", {sql.UNPRICED} AS "Unpriced",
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
    stuck = share("has(flags, 'stuck')")
    loops = f'{share("loops > 0")} AS "Loop", {stuck} AS "Stuck"'
    panels = [
        listing("Most common paths", "The tools that a run called, in order.", paths(RUNS)),
        listing("New paths", "Not taken in the 7 days before this time range.", paths(new)),
        chart("Tasks that loop", "Stuck: one tool failed three times in a row.", over_time(loops, TASKS), SHARE),
        listing(
            "Loops",
            "One call was redundant twice, or failed three times with the same error.",
            f"SELECT {sql.RUN_COLUMNS}\n{window('tasks', 'loops > 0')}\nORDER BY cost_waste DESC LIMIT 100",
            12,
        ),
        graph("From tool to tool", "The 150 most common moves, with how often each was made.", nodes, edges),
    ]
    return board("paths", "Action paths", choices(), panels)

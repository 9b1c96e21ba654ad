"""SQL that several panels share. Every figure is weighted, so that it holds under sampling."""

DIMENSIONS = ("service", "agent", "version", "environment", "tenant")


def chosen(*dimensions: str) -> str:
    """The plugin pastes a bare variable unescaped, so the format must be named."""
    return " AND ".join(f"$__conditionalAll({name} IN (${{{name}:sqlstring}}), ${name})" for name in dimensions)


def window(view: str, *conditions: str) -> str:
    return f"FROM {view}\nWHERE " + " AND ".join(("$__timeFilter(started_at)", chosen(*DIMENSIONS), *conditions))


def over_time(columns: str, source: str, by: str = "", time: str = "started_at") -> str:
    return f"SELECT $__timeInterval({time}) AS time, {columns}\n{source}\nGROUP BY time{by and ', ' + by} ORDER BY time"


def share(condition: str, among: str = "true") -> str:
    return f"sumIf(weight, {condition}) / nullIf(sumIf(weight, {among}), 0)"


def mean(column: str) -> str:
    """Over the rows in which it is known."""
    return f"sum(weight * {column}) / nullIf(sumIf(weight, {column} IS NOT NULL), 0)"


def percentile(level: float) -> str:
    return f"quantileExactWeighted({level})(duration_ms, toUInt64(round(weight * 100)))"


def joined(array: str = "path") -> str:
    return f"if(empty({array}), '(no tool)', arrayStringConcat({array}, ' → '))"


FAILURE_RATE = share("ok = false", "ok IS NOT NULL")
UNPRICED = share("cost_total IS NULL")
SPEND = "if(countIf(cost_total IS NOT NULL OR cost_priced > 0) = 0, NULL, sum(weight * cost_priced))"
WASTE = "sum(weight * cost_waste)"
RATIO = "sum(weight * cost_total) / nullIf(sum(weight * cost_ideal), 0)"
RUN_COLUMNS = f"""trace_id, started_at AS "Started", service AS "Service", {joined()} AS "Path", retries AS "Retries",
    cost_total AS "Cost", cost_waste AS "Waste", cost_ratio AS "Ratio\""""

# The golden suite's default thresholds.
MAX_FAILURE_RATE = 0.15
MAX_COST_PER_TASK = 0.05
MAX_COST_RATIO = 3

"""SQL that several panels share. The figures come from the table of metrics, as those of the API do."""

from tracegrade_scorers.grading.grade import DESIGN_PROBLEM_RATIO
from tracegrade_scorers.suite.model import DEFAULT_LIMITS

DIMENSIONS = ("service", "agent", "version", "environment", "tenant")


def chosen(*dimensions: str) -> str:
    """The plugin pastes a bare variable unescaped, so the format must be named."""
    return " AND ".join(f"$__conditionalAll({name} IN (${{{name}:sqlstring}}), ${name})" for name in dimensions)


def window(view: str, *conditions: str) -> str:
    return f"FROM {view}\nWHERE " + " AND ".join(("$__timeFilter(started_at)", chosen(*DIMENSIONS), *conditions))


def over_time(columns: str, source: str, by: str = "", time: str = "started_at") -> str:
    return f"SELECT $__timeInterval({time}) AS time, {columns}\n{source}\nGROUP BY time{by and ', ' + by} ORDER BY time"


def joined(array: str = "path") -> str:
    return f"if(empty({array}), '(no tool)', arrayStringConcat({array}, ' → '))"


def listed(waste: str = "waste_in_task", retries: str = "retries_in_task") -> str:
    """The columns of a table of runs, or of tasks."""
    return f"""trace_id, started_at AS "Started", service AS "Service", {joined()} AS "Path", {retries} AS "Retries",
    cost_total AS "Cost", {waste} AS "Waste", cost_ratio AS "Ratio\""""


# The golden suite's default thresholds.
MAX_ERROR_RATE = round(1 - DEFAULT_LIMITS["minAccuracy"], 6)
MAX_COST_PER_TASK = DEFAULT_LIMITS["maxCostPerTask"]
MAX_COST_RATIO = DESIGN_PROBLEM_RATIO

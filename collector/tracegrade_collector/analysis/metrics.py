"""What the metrics of tasks are called, and in which unit they are shown. A score's pass rate is `score:NAME`."""

_METRICS = {
    "failure_rate": ("failed tasks", "share"),
    "tool_failure_rate": ("tasks with a failed call", "share"),
    "loop_rate": ("tasks with a loop", "share"),
    "retries_per_task": ("retries per task", "number"),
    "interventions_per_task": ("interventions per task", "number"),
    "cost_per_task": ("cost per task", "usd"),
    "cost_ratio": ("cost ratio", "number"),
    "p95_duration_ms": ("p95 duration", "ms"),
}


def label_of(metric: str) -> str:
    return _METRICS[metric][0] if metric in _METRICS else f"{metric.removeprefix('score:')} passes"


def unit_of(metric: str) -> str:
    return _METRICS[metric][1] if metric in _METRICS else "share"

"""Alert rules. They cannot use dashboard variables, so each gives one series a service."""

from typing import Any

from deploy.grafana.source import sql
from deploy.grafana.source.panels import DATASOURCE, Query
from tracegrade_collector.store.queries.aggregates import measure_of, metric_sql

_MIN_SAMPLE = 20


def _by_service(metric: str) -> str:
    value, view = metric_sql(metric), measure_of(metric).view
    return f"""SELECT $__toTime AS time, toString(service) AS service_name, {value} AS value
FROM {view}
WHERE $__timeFilter(started_at)
GROUP BY service_name HAVING count() >= {_MIN_SAMPLE} AND value IS NOT NULL ORDER BY time"""


def _rule(uid: str, title: str, query: str, minutes: int, test: str, limit: float) -> dict[str, Any]:
    expression = {"datasource": {"type": "__expr__", "uid": "__expr__"}}
    evaluator = {"evaluator": {"type": test, "params": [limit]}}
    models = {
        "A": Query(query, "timeseries").to_json(),
        "B": {"refId": "B", "type": "reduce", "expression": "A", "reducer": "last", **expression},
        "C": {"refId": "C", "type": "threshold", "expression": "B", "conditions": [evaluator], **expression},
    }
    return {
        "uid": f"tracegrade-{uid}",
        "title": title,
        "condition": "C",
        "for": "5m",
        "noDataState": "OK",
        "execErrState": "Error",
        "annotations": {"summary": f"{title}, over the last {minutes} minutes."},
        "data": [
            {
                "refId": ref_id,
                "datasourceUid": DATASOURCE["uid"] if ref_id == "A" else "__expr__",
                "relativeTimeRange": {"from": minutes * 60, "to": 0},
                "model": model,
            }
            for ref_id, model in models.items()
        ],
    }


def alert_rules() -> dict[str, Any]:
    spans = "SELECT $__toTime AS time, toFloat64(sum(Spans)) AS value\nFROM arrivals\nWHERE $__timeFilter(ArrivedAt)"
    rules = [
        _rule("failures", "Too many runs end in an error", _by_service("error_rate"), 30, "gt", sql.MAX_ERROR_RATE),
        _rule(
            "cost",
            "A task costs too much",
            _by_service("cost_per_task"),
            60,
            "gt",
            sql.MAX_COST_PER_TASK,
        ),
        _rule("ratio", "Cost is over 3 times the ideal", _by_service("cost_ratio"), 60, "gt", sql.MAX_COST_RATIO),
        _rule("unpriced", "The cost of many tasks is unknown", _by_service("unpriced_task_share"), 60, "gt", 0.1),
        _rule("silence", "No spans arrive", spans, 15, "lt", 1),
    ]
    group = {"orgId": 1, "name": "tracegrade", "folder": "Tracegrade", "interval": "1m", "rules": rules}
    return {"apiVersion": 1, "groups": [group]}

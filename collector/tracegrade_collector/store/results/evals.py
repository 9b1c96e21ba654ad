"""Reports of golden replays."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import orjson

from tracegrade_collector.store.engine.database import Database, literal, time_text
from tracegrade_collector.store.schema.tables import EVAL_METRICS


def add_eval(
    database: Database,
    labels: Mapping[str, str],
    report: Mapping[str, Any],
    time_ns: int,
    shown_runs: Mapping[str, Any] | None = None,
) -> str:
    """Returns its id, which is the same for the same labels and report: posting twice stores it once."""
    text = orjson.dumps(report)
    eval_id = blake2b(orjson.dumps(labels) + text, digest_size=8).hexdigest()
    metrics = {name: value for name, value in report["metrics"].items() if type(value) in (int, float)}
    row = {
        **labels,
        **{name: metrics.get(name) for name in EVAL_METRICS},
        **{name: report.get(name) is True for name in ("partial", "narrowed", "uncommitted")},
        "id": eval_id,
        "time": time_text(time_ns),
        "passed": report["passed"],
        "runs": report.get("runs"),
        "metrics": metrics,
        "report": text.decode(),
        "shown_runs": orjson.dumps(shown_runs).decode() if shown_runs else "",
    }
    database.insert_records("eval_rows", [row])
    return eval_id


def list_evals(database: Database, labels: Mapping[str, str], limit: int, offset: int) -> list[dict[str, Any]]:
    """Newest first, without their reports. The keys of `labels` are column names."""
    conditions = " AND ".join(f"`{column}` = {literal(value)}" for column, value in labels.items()) or "1"
    return database.records(
        f"SELECT * EXCEPT report FROM evals WHERE {conditions} ORDER BY time DESC, id LIMIT {limit} OFFSET {offset}"
    )


def get_eval(database: Database, eval_id: str) -> dict[str, Any] | None:
    rows = database.records(f"SELECT * FROM evals WHERE id = {literal(eval_id)}")
    return {**rows[0], "report": orjson.loads(rows[0]["report"])} if rows else None


def shown_runs_of(database: Database, eval_id: str) -> dict[str, Any]:
    """The runs that the report's page opens, by trace id."""
    rows = database.rows(f"SELECT shown_runs FROM eval_rows WHERE id = {literal(eval_id)} AND shown_runs != '' LIMIT 1")
    return dict(orjson.loads(rows[0][0])) if rows else {}

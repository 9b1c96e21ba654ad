"""Scores given from outside. They are kept apart from a run's row, so a re-score leaves them alone."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade_collector.store.engine.database import Database, instant, literals, time_text
from tracegrade_collector.store.spans.links import traces_of_responses
from tracegrade_scorers.model.run import Verdict
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading.verdicts import passed

_PLACING_MS = 24 * 3600 * 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class OutsideVerdict:
    """Of those with the same trace and name, the one given last counts."""

    trace_id: str
    name: str
    source: str
    given_ns: int
    value: float | None = None
    passed: bool | None = None
    label: str | None = None
    reason: str | None = None
    failed: bool = False  # the evaluator itself
    response_id: str = ""  # names the model call where the trace is not known


def passed_by(value: float | None, label: str | None) -> bool | None:
    return passed(Verdict("", value, label, None, 0))


def verdict_of_log(record: LogRecord, stamp: int) -> OutsideVerdict | None:
    get = record.attributes.get
    name = get("gen_ai.evaluation.name")
    if record.event_name != EVALUATION_EVENT or not name:
        return None
    try:
        value = float(get("gen_ai.evaluation.score.value", ""))
    except ValueError:
        value = math.nan
    label = get("gen_ai.evaluation.score.label")
    return OutsideVerdict(
        trace_id=record.trace_id,
        response_id="" if record.trace_id else get("gen_ai.response.id", ""),
        name=name,
        source="log",
        given_ns=record.time_ns or stamp * 10**6,
        value=value if math.isfinite(value) else None,
        passed=passed_by(value, label),
        label=label,
        reason=get("gen_ai.evaluation.explanation") or get("error.type"),
        failed=bool(get("error.type")),
    )


def add_verdicts(database: Database, verdicts: Iterable[OutsideVerdict], stamp: int) -> None:
    def row(verdict: OutsideVerdict) -> dict[str, Any]:
        fields = asdict(verdict)
        known = (verdict.value, verdict.passed, verdict.label) != (None, None, None)
        fields["status"] = "error" if fields.pop("failed") else "ok" if known else "unknown"
        return {"given_at": time_text(fields.pop("given_ns")), "arrived_at": time_text(stamp * 10**6), **fields}

    database.insert_records("verdict_rows", map(row, verdicts))


def verdicts_of(database: Database, trace_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """By trace id, in the form of a run record's `scores`."""
    scores: dict[str, dict[str, Any]] = defaultdict(dict)
    for trace_id, name, value, verdict, reason in database.rows(
        f"""SELECT trace_id, name, value, passed, coalesce(reason, label)
        FROM verdict_rows FINAL WHERE trace_id IN {literals(trace_ids)}"""
    ):
        scores[trace_id][name] = {"value": value, "passed": verdict, "reason": reason}
    return scores


def place_verdicts(database: Database, now_ms: int) -> None:
    """Attach the last day's verdicts that name only a response id to the trace that made that call."""
    rows = database.records(
        f"""SELECT * FROM verdict_rows FINAL WHERE trace_id = '' AND response_id != '' AND status != 'placed'
        AND arrived_at > {instant(now_ms - _PLACING_MS)} ORDER BY arrived_at DESC LIMIT 1000"""
    )
    if rows:
        traces = traces_of_responses(database, {row["response_id"] for row in rows})
        found = [row for row in rows if row["response_id"] in traces]
        placed = [{**row, "trace_id": traces[row["response_id"]], "response_id": ""} for row in found]
        database.insert_records("verdict_rows", placed + [{**row, "status": "placed"} for row in found])

"""Scores given from outside. They are kept apart from a run's row, so a re-score leaves them alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade_collector.store.engine.database import Database, instant, literals, time_text
from tracegrade_collector.store.spans.links import traces_of_responses
from tracegrade_scorers.model.score import OutsideScore, Score
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading.outside_scores import outside_score_from

_PLACING_MS = 24 * 3600 * 1000


def outside_score_of_log(record: LogRecord, stamp: int) -> OutsideScore | None:
    if record.event_name != EVALUATION_EVENT:
        return None
    return outside_score_from(record.attributes, record.trace_id, record.time_ns or stamp * 10**6, "log")


def add_outside_scores(database: Database, scores: Iterable[OutsideScore], stamp: int) -> None:
    rows = (
        {
            "trace_id": given.trace_id,
            "response_id": given.response_id,
            "name": given.name,
            "given_at": time_text(given.given_ns),
            "arrived_at": time_text(stamp * 10**6),
            **{key: getattr(given.score, key) for key in ("value", "passed", "label", "reason", "status", "source")},
        }
        for given in scores
    )
    database.insert_records("verdict_rows", rows)


def outside_scores_of(database: Database, trace_ids: Collection[str]) -> dict[str, dict[str, Score]]:
    """By trace id and name."""
    return outside_scores_among(database, literals(trace_ids))


def outside_scores_among(database: Database, trace_ids: str) -> dict[str, dict[str, Score]]:
    """`trace_ids` is the right side of an IN."""
    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for row in database.records(
        f"""SELECT trace_id, name, value, passed, label, reason, status, source
        FROM verdict_rows FINAL WHERE trace_id IN {trace_ids}"""
    ):
        trace_id, name = row.pop("trace_id"), row.pop("name")
        scores[trace_id][name] = Score(**row)
    return scores


def place_outside_scores(database: Database, now_ms: int) -> None:
    """Attach the last day's scores that name only a response id to the trace that made that call."""
    rows = database.records(
        f"""SELECT * FROM verdict_rows FINAL WHERE trace_id = '' AND response_id != '' AND status != 'placed'
        AND arrived_at > {instant(now_ms - _PLACING_MS)} ORDER BY arrived_at DESC LIMIT 1000"""
    )
    if rows:
        traces = traces_of_responses(database, {row["response_id"] for row in rows})
        found = [row for row in rows if row["response_id"] in traces]
        placed = [{**row, "trace_id": traces[row["response_id"]], "response_id": ""} for row in found]
        database.insert_records("verdict_rows", placed + [{**row, "status": "placed"} for row in found])

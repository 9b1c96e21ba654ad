"""What alerts need by time of arrival, so that neither a sender's clock nor a re-score can raise or hide one."""

from collections.abc import Collection
from dataclasses import dataclass

from tracegrade._shared.attribute_names import REPLAY_TRACE_STATE
from tracegrade_collector.store.engine.database import DAY_MS, Database, instant, literals
from tracegrade_collector.store.queries.aggregates import select

_SCORING_DELAY_MS = 3_600_000


@dataclass(frozen=True)
class Breach:
    rule: str
    service: str
    times: int
    reason: str | None
    example: str


def last_arrivals(database: Database, since_ms: int) -> dict[str, int]:
    """By service, without replays. Spans in a table that is scored in place show only through their scored traces."""
    rows = database.rows(
        f"""SELECT name, toUnixTimestamp64Milli(max(at)) FROM (
            SELECT ServiceName AS name, ArrivedAt AS at FROM span_rows
            WHERE ArrivedAt >= {instant(since_ms)} AND position(TraceState, '{REPLAY_TRACE_STATE}') = 0
            UNION ALL
            SELECT service, last_arrived_at FROM run_rows
            WHERE service != '' AND outcome != 'replay' AND first_arrived_at >= {instant(since_ms - _SCORING_DELAY_MS)})
        GROUP BY name ORDER BY count() DESC LIMIT 1000"""
    )
    return dict(map(tuple, rows))


def breaches(database: Database, rules: Collection[str], since_ms: int) -> list[Breach]:
    """By rule and service, among the runs and conversations that had a span since then."""
    recent = f"first_arrived_at >= {instant(since_ms - DAY_MS)} AND last_arrived_at >= {instant(since_ms)}"
    columns = "s.name AS rule, s.reason AS why, service, trace_id, first_arrived_at"
    failed = f"""FINAL ARRAY JOIN score_list AS s
        WHERE outcome = 'run' AND s.name IN {literals(rules)} AND NOT s.passed"""
    return select(
        database,
        Breach,
        f"""FROM (
            SELECT {columns} FROM run_rows {failed} AND {recent}
            UNION ALL
            SELECT {columns} FROM task_rows {failed} AND first_arrived_at >= {instant(since_ms - 30 * DAY_MS)}
                AND (service, session_id) IN (SELECT service, session_id FROM run_rows WHERE {recent}))
        GROUP BY rule, service ORDER BY rule, service LIMIT 200""",
        rule="rule",
        service="service",
        times="count()",
        reason="argMax(why, first_arrived_at)",
        example="argMax(trace_id, first_arrived_at)",
    )

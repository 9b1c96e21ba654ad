"""The SQL that says which tasks are in the sample, and with what chance. Grafana's panels run it too."""

from tracegrade_collector.store.engine.database import instant
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.verdicts import MAJORITIES

# A review that names its queue answers the draw. One that does not may have been picked by hand, and counts only
# where somebody plainly worked through the queue from its start: so many tasks, with few left out.
FEWEST_IN_ORDER, LEAST_ANSWERED = 10, 0.9

ITEMS = f"""SELECT *, answered AND (named OR position <= max(if(in_order, position, 0)) OVER (PARTITION BY queue))
    AS counted
FROM (SELECT *, countIf(answered AND NOT named) OVER so_far AS done,
    answered AND NOT named AND done >= {LEAST_ANSWERED} * countIf(NOT named) OVER so_far
        AND done >= least({FEWEST_IN_ORDER}, count() OVER (PARTITION BY queue)) AS in_order
    FROM (SELECT *, (queue, trace_id) IN (SELECT queue, trace_id FROM review_rows) AS named,
        trace_id IN (SELECT trace_id FROM reviews WHERE passed IS NOT NULL) AS answered FROM queue_items FINAL)
    WINDOW so_far AS (PARTITION BY queue ORDER BY position))"""
DRAWN = f"SELECT trace_id FROM ({ITEMS}) WHERE counted"


def since_of(where: RunFilter) -> str:
    """Only the start bounds a task's scores: its later turns may lie beyond the end."""
    return "1" if where.since_ms is None else f"started_at >= {instant(where.since_ms)}"


def is_flagged(since: str) -> str:
    """Whether a row of `tasks` has an error, a signal, or a failed score on it or on one of its turns."""
    failed = f"SELECT trace_id FROM scores WHERE NOT passed AND {since}"
    return f"toBool(ifNull(NOT ok, false) OR notEmpty(signals) OR arrayExists(turn -> turn IN ({failed}), trace_ids))"


def chances(since: str) -> str:
    """Each task's chance of having been drawn by any queue, as far as the queues have been answered."""
    return f"""SELECT trace_id, round(1 - exp(-sum(size * reached)), 12) AS chance
FROM (SELECT toString(queue) AS queue, trace_id, size FROM queue_frames FINAL WHERE {since}) AS frames
JOIN (SELECT queue, arraySort(groupArray(draw_time))[countIf(counted)] AS reached FROM ({ITEMS})
    GROUP BY queue HAVING countIf(counted) > 0) AS progress USING queue
GROUP BY trace_id"""


def task_groups(condition: str, since: str, part: str) -> str:
    """For each value of `part`, the rows that `TaskGroup` describes."""
    return f"""SELECT part, flagged, weight, ifNull(chance, 0) AS known_chance, failed, count() AS stored
FROM (SELECT trace_id, toString({part}) AS part, weight, {is_flagged(since)} AS flagged
    FROM tasks WHERE {condition}) AS matching
LEFT JOIN ({chances(since)}) AS drawable ON matching.trace_id = drawable.trace_id
LEFT JOIN (SELECT * FROM ({MAJORITIES}) WHERE trace_id IN ({DRAWN})) AS sample ON matching.trace_id = sample.trace_id
GROUP BY part, flagged, weight, known_chance, failed"""

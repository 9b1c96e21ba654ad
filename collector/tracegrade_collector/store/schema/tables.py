"""The facts about the stored tables that inserts, backup, erasing and retention rely on.

Nothing here creates or changes a table: that takes a migration. Tests compare these facts with a migrated store.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

TASK_DAYS = 7  # a conversation that lasts longer goes on as another task
ATTRIBUTES = "Map(LowCardinality(String), String)"
SPAN_BYTES = "byteSize(SpanAttributes, ResourceAttributes, `Events.Attributes`, `Links.Attributes`, StatusMessage)"


class Expiry(NamedTuple):
    """Rows expire `margin` days after the spans or the runs that arrived at the time in `column`."""

    column: str
    kind: Literal["spans", "runs"]
    margin: int = 0

    def ttl(self, days: int) -> str:
        return f"TTL toDateTime({self.column}) + toIntervalDay({days + self.margin})"


@dataclass(frozen=True)
class Table:
    name: str
    order: str  # the sorting key
    trace_column: str | None = None
    expiry: Expiry | None = None


SPANS = Table("span_rows", "Slot, TraceId, SpanId", "TraceId", Expiry("ArrivedAt", "spans"))
LOGS = Table("log_rows", "Slot, TraceId, Digest", "TraceId", Expiry("ArrivedAt", "spans"))
ARRIVALS = Table("arrivals", "TraceId", "TraceId", Expiry("ArrivedAt", "runs", margin=7))
HANDOVERS = Table("handovers", "ArrivedAt", "TraceId", Expiry("ArrivedAt", "spans"))
RUNS = Table("run_rows", "first_arrived_at, trace_id", "trace_id", Expiry("first_arrived_at", "runs"))
TASKS = Table(
    "task_rows",
    "first_arrived_at, service, session_id, part, split_tenant",
    "trace_id",
    Expiry("first_arrived_at", "runs", TASK_DAYS),
)
LINKS = Table("trace_links", "kind, key, trace_id", "trace_id", Expiry("first_arrived_at", "runs", 2 * TASK_DAYS))
SEARCH = Table("search_rows", "first_arrived_at, trace_id", "trace_id", Expiry("first_arrived_at", "spans"))
VERDICTS = Table("verdict_rows", "trace_id, name, response_id", "trace_id", Expiry("arrived_at", "runs"))
EVALS = Table("eval_rows", "id")
STATE = Table("state", "key")
REVIEWS = Table("review_rows", "trace_id, reviewer, reviewed_at", "trace_id", Expiry("reviewed_at", "runs"))
FRAMES = Table("queue_frames", "queue, started_at, trace_id", "trace_id", Expiry("drawn_at", "runs"))
ITEMS = Table("queue_items", "queue, position", "trace_id", Expiry("drawn_at", "runs"))
_ALL = (SPANS, LOGS, ARRIVALS, HANDOVERS, RUNS, TASKS, LINKS, SEARCH, VERDICTS, EVALS, STATE, REVIEWS, FRAMES, ITEMS)
TABLES = {table.name: table for table in _ALL}

# Only administrators read these: they are kept from /sql, and from a backup that is taken with a read token.
AUDIT = Table("audit_log", "time, actor, action")
TOKENS = Table("access_tokens", "digest, revoked_at")
ACCESS_TABLES = {table.name: table for table in (AUDIT, TOKENS)}

# The metrics of a report that have a column of their own in `eval_rows`.
EVAL_METRICS = (
    "accuracy",
    "reliability",
    "path_consistency",
    "cost_per_task",
    "cost_ratio",
    "scenario_success_rate",
    "human_interventions_per_scenario",
)

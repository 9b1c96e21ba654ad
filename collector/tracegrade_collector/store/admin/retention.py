"""How long rows are kept. The tables' own TTLs are the record of it."""

import logging
import math
import re

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.admin.mutations import NoRoom, check_room
from tracegrade_collector.store.engine.connection import Engine
from tracegrade_collector.store.schema.tables import RUNS, SPANS, TABLES, Table
from tracegrade_scorers.config.collector import Days, Retention

logger = logging.getLogger(__name__)


def apply_retention(engine: Engine, wanted: Retention) -> Retention:
    """Returns what is in force, with nothing left out."""
    rows = engine.rows("SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()")
    ttls = {name: re.search(r" TTL .*?toIntervalDay\((\d+)\)", definition) for name, definition in rows}
    stored: dict[str, Days] = {}
    for table in TABLES.values():
        if table.expiry:
            ttl = ttls[engine.layout.local(table)]
            stored[table.name] = int(ttl[1]) - table.expiry.margin if ttl else "forever"
    days = {"spans": wanted.spans_days or stored[SPANS.name], "runs": wanted.runs_days or stored[RUNS.name]}
    kept = Retention(spans_days=days["spans"], runs_days=days["runs"], details_days=wanted.details_days)
    if in_days(kept.spans_days) > min(in_days(kept.runs_days), in_days(kept.details_days)):
        raise TracegradeError(f"collector.retention: runs must be kept as long as their spans, not {describe(kept)}")
    for table in TABLES.values():
        if table.expiry and (new := days[table.expiry.kind]) != stored[table.name]:
            change = "REMOVE TTL" if new == "forever" else f"MODIFY {table.expiry.ttl(new)}"
            _change_ttl(engine, table, change)
    if (days["spans"], days["runs"]) != (stored[SPANS.name], stored[RUNS.name]):
        logger.warning("retention is now: %s", describe(kept))
    return kept


def _change_ttl(engine: Engine, table: Table, change: str) -> None:
    """Stored rows get a new TTL by a mutation. Waiting for it on a full disk would keep the collector from starting."""
    statement = f"{engine.layout.alter(table)} {change}"
    try:
        check_room(engine, engine.layout, [table])
    except NoRoom:
        logger.warning(
            "the disk is too full to apply the new retention to %s. That follows once there is room", table.name
        )
        statement += " SETTINGS alter_sync = 0"
    engine.execute(statement)


def in_days(days: Days | None) -> float:
    return days if isinstance(days, int) else math.inf


def describe(kept: Retention) -> str:
    spans, runs = (f"{days} day(s)" if isinstance(days, int) else days for days in (kept.spans_days, kept.runs_days))
    details = f", their details {kept.details_days} day(s)" if isinstance(kept.details_days, int) else ""
    return f"spans {spans}, runs {runs}{details}"

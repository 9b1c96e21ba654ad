"""Small values that must survive a restart: checkpoints, alert state."""

import time
from typing import Any

import orjson

from tracegrade_collector.store.engine.database import Database, literal


def load_state(database: Database, key: str) -> Any:
    """None if the key was never saved."""
    rows = database.rows(f"SELECT value FROM state FINAL WHERE key = {literal(key)}")
    return orjson.loads(rows[0][0]) if rows else None


def load_states(database: Database, prefix: str) -> dict[str, Any]:
    rows = database.rows(f"SELECT key, value FROM state FINAL WHERE startsWith(key, {literal(prefix)})")
    return {key: orjson.loads(value) for key, value in rows}


def save_state(database: Database, key: str, value: object) -> None:
    database.insert_records("state", [{"key": key, "value": orjson.dumps(value).decode(), "revision": time.time_ns()}])

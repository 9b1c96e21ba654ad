"""Amounts that several processes keep in `state`, each under a key of its own."""

from tracegrade_collector.store.engine.database import Database, literal


def spent_on(database: Database, prefix: str) -> float:
    """The sum over the keys that consist of the prefix and one more part."""
    rows = database.rows(f"SELECT key, value FROM state FINAL WHERE startsWith(key, {literal(prefix)})")
    return sum(float(value) for key, value in rows if "/" not in key[len(prefix) :])

"""Everything that the migrations create."""

from tracegrade_collector.store.schema import decoding, results, telemetry
from tracegrade_collector.store.schema.table import Table

# A released migration never changes. Each statement can be repeated, so a migration can be interrupted or raced.
MIGRATIONS: list[list[Table | str]] = [[*telemetry.FIRST, *decoding.FIRST, *results.FIRST]]
TABLES = {item.name: item for items in MIGRATIONS for item in items if isinstance(item, Table)}

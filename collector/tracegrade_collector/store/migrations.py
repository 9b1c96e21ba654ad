"""Brings a store up to this release's schema."""

from tracegrade._errors import TracegradeError
from tracegrade_collector.store.database import Database
from tracegrade_collector.store.schema import decoding, results, telemetry
from tracegrade_collector.store.schema.table import Table

# A released migration never changes. Each statement can be repeated, so a migration can be interrupted or raced.
MIGRATIONS: list[list[Table | str]] = [[*telemetry.FIRST, *decoding.FIRST, *results.FIRST]]

_VERSIONS = Table("schema_versions", "version UInt32, applied_at DateTime('UTC') DEFAULT now()", order="version")


def migrate(database: Database) -> None:
    found = 0
    if database.execute(f"EXISTS TABLE {_VERSIONS.name}").strip() == b"1":
        found = database.rows(f"SELECT max(version) FROM {_VERSIONS.name}")[0][0]
    else:
        database.execute(str(_VERSIONS))
    if found > len(MIGRATIONS):
        raise TracegradeError(
            f"the store has schema version {found}, from a newer Tracegrade; this one knows {len(MIGRATIONS)}. Upgrade"
        )
    for version, statements in enumerate(MIGRATIONS[found:], found + 1):
        for statement in statements:
            database.execute(str(statement))
        database.insert_records(_VERSIONS.name, [{"version": version}])

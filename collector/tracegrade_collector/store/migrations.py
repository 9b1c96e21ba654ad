"""Brings a store up to this release's schema."""

from tracegrade._errors import TracegradeError
from tracegrade_collector.store.engine import Engine
from tracegrade_collector.store.schema.table import Table
from tracegrade_collector.store.schema.tables import MIGRATIONS

_VERSIONS = Table("schema_versions", "version UInt32, applied_at DateTime('UTC') DEFAULT now()", order="version")


def migrate(engine: Engine) -> None:
    """A store that is not ours to use is refused before anything in it changes."""
    there = dict(map(tuple, engine.rows("SELECT name, engine FROM system.tables WHERE database = currentDatabase()")))
    found = engine.rows(f"SELECT max(version) FROM {_VERSIONS.name}")[0][0] if _VERSIONS.name in there else 0
    if found > len(MIGRATIONS):
        raise TracegradeError(
            f"the store has schema version {found}, from a newer Tracegrade; this one knows {len(MIGRATIONS)}. Upgrade"
        )
    _check_fit(engine, there)
    for version, items in enumerate(MIGRATIONS[found:], found + 1):
        for item in (_VERSIONS, *items):
            for statement in engine.layout.create(item, engine.name):
                engine.execute(statement)
        engine.insert_records(_VERSIONS.name, [{"version": version}])


def _check_fit(engine: Engine, there: dict[str, str]) -> None:
    if there.get("otel_traces", "View") != "View":
        raise TracegradeError(
            f"the database {engine.name} has another program's otel_traces table. Name a database of Tracegrade's own"
            f" in --clickhouse, and give --otel-table {engine.name}.otel_traces to score that table in place"
        )
    spread = there.get(_VERSIONS.name) == "Distributed"
    if _VERSIONS.name in there and spread != bool(engine.layout.cluster):
        advice = "give --cluster" if spread else "leave --cluster out, or move it with backup and restore"
        raise TracegradeError(f"the store was made {'with' if spread else 'without'} --cluster; {advice}")

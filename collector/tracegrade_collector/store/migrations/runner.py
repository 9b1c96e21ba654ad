"""Brings a store up to this release's schema.

A migration is a file `NNNN_name.sql` in this folder, and never changes once it is released. It is a Jinja template
whose statements each end a line with `;`. Every statement must be safe to repeat (IF NOT EXISTS, OR REPLACE), because
an upgrade that was interrupted runs again from its start, and two collectors may run it at once.

One text serves a single server and a cluster, with the macros in `macros.sql` and these placeholders:

    on_cluster        `ON CLUSTER 'name'`, or nothing. Every CREATE, ALTER and DROP needs it.
    local             `_local`, or nothing: the suffix of the table that holds the rows.
    cluster           The cluster's name as an SQL string, or nothing.
    database          The database's name.
    can_widen_merges  Whether the server is new enough for a wider merge selector.

For example:

    {% from 'macros.sql' import alter_columns with context %}
    {{ alter_columns('eval_rows', 'ADD COLUMN IF NOT EXISTS note String') }}
    CREATE OR REPLACE VIEW evals {{ on_cluster }} AS SELECT * FROM eval_rows FINAL;

A view keeps the columns that it was created with, so the views over results are defined once, in `views.sql`, which
runs after the migrations. A change to that file therefore needs a migration too, if only an empty one. Change a
materialized view with `ALTER TABLE name {{ on_cluster }} MODIFY QUERY`, as dropping it would miss inserts.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.store.engine.connection import Engine
from tracegrade_collector.store.engine.database import literal
from tracegrade_collector.store.migrations.old_waste import WASTE_BY_RUN, attribute_old_waste
from tracegrade_collector.store.schema.layout import Layout

_FOLDER = Path(__file__).parent
_VERSIONS = "schema_versions"
MIGRATIONS = tuple(sorted(_FOLDER.glob("[0-9][0-9][0-9][0-9]_*.sql")))
SCHEMA_VERSION = len(MIGRATIONS)
VIEWS = _FOLDER / "views.sql"


def migrate(engine: Engine, migrations: Sequence[Path] = MIGRATIONS) -> None:
    """A store that is not ours to use is refused before anything in it changes."""
    there = dict(map(tuple, engine.rows("SELECT name, engine FROM system.tables WHERE database = currentDatabase()")))
    found = engine.value(f"SELECT max(version) FROM {_VERSIONS}") if _VERSIONS in there else 0
    if found > len(migrations):
        raise TracegradeError(
            f"the store has schema version {found}, from a newer Tracegrade; this one knows {len(migrations)}. Upgrade"
        )
    _check_fit(engine, there)
    if found == len(migrations):
        return
    for script in (*migrations[found:], VIEWS):
        for statement in statements(script, engine.layout, engine.name):
            engine.execute(statement)
    if 0 < found < WASTE_BY_RUN:
        attribute_old_waste(engine)
    engine.insert_records(_VERSIONS, [{"version": version} for version in range(found + 1, len(migrations) + 1)])


def statements(migration: Path, layout: Layout, database: str) -> list[str]:
    """What a migration runs on this layout, without its comment lines."""
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), undefined=jinja2.StrictUndefined)
    text = templates.from_string(migration.read_text(encoding="utf-8")).render(
        on_cluster=layout.on_cluster.strip(),
        local=layout.local_suffix,
        cluster=literal(layout.cluster) if layout.cluster else "",
        database=database,
        can_widen_merges=layout.can_widen_merges,
    )
    code = re.sub(r"(?m)^\s*--.*$", "", text)
    return [statement.strip() for statement in re.split(r"(?m);\s*$", code) if statement.strip()]


def _check_fit(engine: Engine, there: dict[str, str]) -> None:
    if there.get("otel_traces", "View") != "View":
        raise TracegradeError(
            f"the database {engine.name} has another program's otel_traces table. Name a database of Tracegrade's own"
            f" in --clickhouse, and give --otel-table {engine.name}.otel_traces to score that table in place"
        )
    spread = there.get(_VERSIONS) == "Distributed"
    if _VERSIONS in there and spread != bool(engine.layout.cluster):
        advice = "give --cluster" if spread else "leave --cluster out, or move it with backup and restore"
        raise TracegradeError(f"the store was made {'with' if spread else 'without'} --cluster; {advice}")

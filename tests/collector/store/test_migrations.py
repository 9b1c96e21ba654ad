"""Released migrations stay as they are, and the code agrees with the tables that they create."""

import hashlib
import json
import re
from collections import defaultdict
from contextlib import closing

import pytest

from tests.collector.traces import NOW_NS, run, trace_id
from tests.support.clickhouse import Endpoint, run_on
from tests.support.collector import CLUSTER, SERVER, database_on, embedded_only, in_process
from tracegrade_collector.store.admin import backup as backup_module
from tracegrade_collector.store.engine.connection import open_engine
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.migrations.runner import MIGRATIONS, VIEWS, migrate, statements
from tracegrade_collector.store.results.columns import SCORE_FIELDS, STEP_FIELDS, StoredRow
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import ACCESS_TABLES, ATTRIBUTES, SPAN_BYTES, TABLES
from tracegrade_collector.store.state.shard_transfers import Handover, hand_over
from tracegrade_scorers.model.span import LogRecord

LAYOUTS = [Layout(cluster, can_widen_merges) for cluster in (None, "main") for can_widen_merges in (True, False)]
# Digests of each released migration's statements, for each of LAYOUTS. Add a line at a release; never edit one.
RELEASED = {
    "0001_initial.sql": ["931e0f83afaa7d36", "30b833e0ce4541cc", "b2bdd7cfb2ae077c", "8c68a6a016b1747e"],
}
REPEATABLE = re.compile(
    r"CREATE OR REPLACE VIEW |CREATE (TABLE|VIEW|MATERIALIZED VIEW) IF NOT EXISTS |DROP \w+ IF EXISTS "
    r"|(?s:ALTER TABLE (?!.*\b(ADD \w+ (?!IF NOT EXISTS)|(DROP|RENAME) \w+ (?!IF EXISTS))))"
)


def digest(sql):
    """Ignores only how the text is spaced."""
    return hashlib.sha256(" ".join(re.findall(r"\w+|\S", ";".join(sql))).encode()).hexdigest()[:16]


def columns_of(database, table):
    rows = database.records(f"DESCRIBE TABLE {table}")
    return {row["name"]: row for row in rows}


def test_a_released_migration_never_changes():
    found = {
        migration.name: [digest(statements(migration, layout, "team")) for layout in LAYOUTS]
        for migration in MIGRATIONS[: len(RELEASED)]
    }
    assert found == RELEASED, "stores have already run this migration: leave it as it was, and add a new one"


def test_migrations_are_numbered_without_gaps():
    files = sorted(path.name for path in MIGRATIONS[0].parent.glob("*.sql") if path.stem not in ("macros", "views"))
    assert [name[:5] for name in files] == [f"{number:04}_" for number in range(1, len(MIGRATIONS) + 1)]


@pytest.mark.parametrize("migration", [*MIGRATIONS, VIEWS], ids=lambda path: path.name)
def test_every_statement_can_be_repeated_and_reaches_the_whole_cluster(migration):
    for statement in statements(migration, Layout("main"), "team"):
        assert REPEATABLE.match(statement), statement
        assert re.match(r"[A-Z ]+ \w+ ON CLUSTER 'main'(\s|$)", statement), statement
    assert not re.search("ON CLUSTER|_local|Replicated|Distributed", "".join(statements(migration, Layout(), "team")))


def test_the_code_knows_every_table_with_its_key_and_trace_column(local):
    database = local.database
    keys = database.rows(
        "SELECT name, sorting_key FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'"
    )
    known = {database.layout.local(table): table.order for table in (TABLES | ACCESS_TABLES).values()}
    assert {name: key.strip("()") for name, key in keys if not name.startswith("schema_versions")} == known
    for table in TABLES.values():
        naming_a_trace = {"TraceId", "trace_id"} & columns_of(database, table.name).keys()
        assert naming_a_trace == {table.trace_column} - {None}, table.name
    assert sorted(backup_module.COPIED) == sorted(TABLES.keys() - {"handovers"})


def test_a_new_store_expires_rows_as_the_code_would_set_it(tmp_path):
    first_days = {"spans": 30, "runs": 400}
    with closing(open_engine(tmp_path, SERVER and database_on(SERVER, tmp_path), CLUSTER)) as engine:
        migrate(engine)
        created = dict(
            engine.rows("SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase()")
        )
    for table in TABLES.values():
        expected = [table.expiry.ttl(first_days[table.expiry.kind])] if table.expiry else []
        assert re.findall(r" (TTL .*) SETTINGS", created[engine.layout.local(table)]) == expected
    assert SPAN_BYTES in created["span_arrivals"]


def test_inserts_fill_exactly_the_columns_that_exist(local, monkeypatch):
    """ClickHouse ignores a JSON key that has no column, and fills in a column that has no key, both in silence."""
    database, written = local.database, defaultdict(list)
    insert = database.insert

    def noting(table, data, fmt, settings=None):
        if fmt.startswith("JSON"):
            written[table] += map(json.loads, data.splitlines())
        insert(table, data, fmt, settings)

    monkeypatch.setattr(database, "insert", noting)
    local.send(run(1, "talk"), [LogRecord(trace_id(1), "", NOW_NS, "note", "text", {}, {})])
    local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "thumb", "value": 1}).raise_for_status()
    local.http.post("/api/evals", json={"report": {"passed": True, "metrics": {}}}).raise_for_status()
    local.advance()
    hand_over(database, [Handover(trace_id(1), 0)], local.clock)
    local.http.post("/api/review-queues", json={}).raise_for_status()
    local.http.post("/api/reviews", json={"trace_id": trace_id(1), "reviewer": "a", "passed": True}).raise_for_status()

    filled_by_queries = {"arrivals", "queue_frames"}
    assert written.keys() >= TABLES.keys() - filled_by_queries
    for table in TABLES.keys() - filled_by_queries:
        columns = {name for name, column in columns_of(database, table).items() if not column["default_type"]}
        if table in ("run_rows", "task_rows"):
            columns.add("unchecked_signals")  # its default is for the rows from before there were signals
        if table == "eval_rows":
            columns.add("partial")  # likewise
        if isinstance(written[table][0], list):
            assert {len(row) for row in written[table]} == {len(columns)}, table
        else:
            assert set().union(*written[table]) == columns, table
    assert columns_of(database, "span_rows")["SpanAttributes"]["type"] == ATTRIBUTES
    for table in ("run_rows", "task_rows"):
        names = f"SELECT tupleNames(step_list[1]), tupleNames(score_list[1]) FROM {table} LIMIT 1"
        assert database.rows(names) == [[list(STEP_FIELDS), list(SCORE_FIELDS)]]
    assert {*columns_of(database, "run_rows"), *columns_of(database, "task_rows")} == StoredRow.__annotations__.keys()


def test_a_backup_can_read_every_table(local):
    local.send(run(1, "talk"))
    local.advance()
    _, pieces = backup_module.plan_backup(local.database, NOW_NS // 10**6)
    assert {piece.table for piece in pieces if backup_module.read_piece(local.database, piece)} >= {
        "arrivals",
        "task_rows",
    }


def later_migration(folder):
    """One of each kind of change: a column, an index, a table, a view and a materialized view."""
    path = folder / "9999_later.sql"
    path.write_text("""
        {% from 'macros.sql' import alter_columns, distributed, engine, storage_settings with context %}
        {{ alter_columns('eval_rows', "ADD COLUMN IF NOT EXISTS note String DEFAULT 'none; yet'") }}
        -- A comment may end in a semicolon;
        CREATE OR REPLACE VIEW evals {{ on_cluster }} AS SELECT * FROM eval_rows FINAL;
        ALTER TABLE eval_rows{{ local }} {{ on_cluster }} ADD INDEX IF NOT EXISTS by_time time TYPE minmax;

        {{ alter_columns('arrivals', 'ADD COLUMN IF NOT EXISTS Errors UInt32') }}
        ALTER TABLE span_arrivals {{ on_cluster }} MODIFY QUERY
            SELECT TraceId, ArrivedAt, max(ParentSpanId = '') AS HasRoot, count() AS Spans,
                groupUniqArray(Slot) AS Slots, countIf(StatusCode = 'Error') AS Errors
            FROM span_rows GROUP BY TraceId, ArrivedAt;

        CREATE TABLE IF NOT EXISTS notes{{ local }} {{ on_cluster }} (id UInt32)
        ENGINE = {{ engine('notes', 'MergeTree') }} ORDER BY id SETTINGS {{ storage_settings() }};
        {{ distributed('notes', 'id') }}
    """)
    return path


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param("embedded", marks=embedded_only),
        pytest.param("server", marks=pytest.mark.long),
        pytest.param("cluster", marks=pytest.mark.long),
    ],
)
def test_a_later_migration_changes_every_shard_however_often_it_is_interrupted(tmp_path, request, monkeypatch, layout):
    endpoint = Endpoint("", None) if layout == "embedded" else request.getfixturevalue(layout)
    cluster = endpoint.cluster if layout == "cluster" else None
    url = database_on(endpoint.url, tmp_path) if endpoint.url else None
    migrations = [*MIGRATIONS, later_migration(tmp_path)]
    test_every_statement_can_be_repeated_and_reaches_the_whole_cluster(migrations[-1])

    with in_process(tmp_path / "data", clickhouse=url, cluster=cluster) as local:
        engine, execute = local.database, local.database.execute
        engine.insert_records("eval_rows", [{"id": f"old {number}"} for number in range(10)])
        local.send([span for number in range(1, 11) for span in run(number, ok=False)])
        for last in statements(migrations[-1], engine.layout, engine.name):

            def killed_after_last(sql, last=last):
                output = execute(sql)
                if sql == last:
                    raise StoreError("killed")
                return output

            with monkeypatch.context() as patch, pytest.raises(StoreError, match="killed"):
                patch.setattr(engine, "execute", killed_after_last)
                migrate(engine, migrations)
            assert local.value("SELECT max(version) FROM schema_versions") == len(MIGRATIONS)
        migrate(engine, migrations)

        engine.insert_records("eval_rows", [{"id": f"new {number}", "note": "kept"} for number in range(10)])
        engine.insert_records("notes", [{"id": number} for number in range(10)])
        local.send([span for number in range(11, 21) for span in run(number, ok=False)])
        local.advance()
        assert local.value("SELECT max(version) FROM schema_versions") == len(migrations)
        assert local.sql("SELECT note, count() FROM evals GROUP BY note ORDER BY note") == [
            ["kept", 10],
            ["none; yet", 10],
        ]
        assert local.sql("SELECT count(), sum(Errors) FROM arrivals") == [[20, 10]]
        assert local.sql("SELECT count(), (SELECT count() FROM notes) FROM runs") == [[20, 10]]
        if cluster:
            definitions = f"SELECT create_table_query FROM system.tables WHERE database = '{engine.name}' ORDER BY name"
            assert len({run_on(node, definitions) for node in endpoint.nodes or [endpoint.url]}) == 1

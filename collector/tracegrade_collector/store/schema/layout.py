"""Where the tables live: on one server, or over a cluster.

On a cluster each table is a Distributed one under its usual name, over replicated `NAME_local` tables. So only
definitions and mutations differ; inserts and queries do not.
"""

import re
from dataclasses import dataclass

from tracegrade_collector.store.database import literal
from tracegrade_collector.store.schema.table import FIRST_DAYS, Table

# A reply means on disk. Compact parts keep that to a few files an insert.
_SETTINGS = """fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 134217728, old_parts_lifetime = 20, materialize_ttl_recalculate_only = 1"""
_NAMING = re.compile(r"CREATE (?:OR REPLACE )?(?:MATERIALIZED VIEW|VIEW|TABLE) (?:IF NOT EXISTS )?\w+")
_FEEDS_ARRIVALS = re.compile(r"(?s) TO arrivals (AS .*\bFROM (?:span|log)_rows)\b")


@dataclass(frozen=True)
class Layout:
    cluster: str | None = None
    can_widen_merges: bool = True

    @property
    def on_cluster(self) -> str:
        return f" ON CLUSTER {literal(self.cluster)}" if self.cluster else ""

    def local(self, table: Table) -> str:
        """The name of the table that holds the rows."""
        return f"{table.name}_local" if self.cluster else table.name

    def alter(self, table: Table) -> str:
        return f"ALTER TABLE {self.local(table)}{self.on_cluster}"

    def create(self, item: Table | str, database: str) -> list[str]:
        """`item` is a table, or a CREATE statement as one server would take it."""
        if isinstance(item, str):
            return [self._spread(item) if self.cluster else item]
        if not self.cluster:
            return [self._stored(item, item.engine, _SETTINGS)]
        family, _, arguments = item.engine.rstrip(")").partition("(")
        path = f"'/clickhouse/tables/{{shard}}/{database}/{item.name}'"
        replicated = f"Replicated{family}({', '.join(filter(None, (path, literal('{replica}'), arguments)))})"
        local, key = self.local(item), item.shard_by or item.order.partition(",")[0]
        return [
            # Repeats are ours to tell. ClickHouse would also drop a block that was deleted and is being restored.
            self._stored(item, replicated, f"{_SETTINGS}, replicated_deduplication_window = 0"),
            f"""CREATE TABLE IF NOT EXISTS {item.name}{self.on_cluster} AS `{database}`.{local}
            ENGINE = Distributed({literal(self.cluster)}, {literal(database)}, {literal(local)}, cityHash64({key}))""",
        ]

    def _stored(self, table: Table, engine: str, settings: str) -> str:
        ttl = table.expiry.ttl(FIRST_DAYS[table.expiry.kind]) if table.expiry else ""
        whole_parts = int(table.partition != "tuple()")
        if table.wide_merges and self.can_widen_merges:
            settings += ", merge_selector_base = 25"
        return f"""CREATE TABLE IF NOT EXISTS {self.local(table)}{self.on_cluster} ({table.columns}) ENGINE = {engine}
            PARTITION BY {table.partition} ORDER BY ({table.order}) {ttl}
            SETTINGS index_granularity = {table.granularity}, ttl_only_drop_parts = {whole_parts}, {settings}"""

    def _spread(self, statement: str) -> str:
        # A trace's arrivals live on the shard of its spans, so each shard records its own.
        statement = _FEEDS_ARRIVALS.sub(r" TO arrivals_local \1_local", statement)
        statement = statement.replace(" IN (SELECT ", " GLOBAL IN (SELECT ")
        return _NAMING.sub(lambda naming: naming[0] + self.on_cluster, statement, count=1)

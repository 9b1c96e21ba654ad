"""Where the tables live: on one server, or over a cluster.

On a cluster each table is a Distributed one under its usual name, over replicated `NAME_local` tables. So only
definitions and mutations differ; inserts and queries do not.
"""

from dataclasses import dataclass

from tracegrade_collector.store.engine.database import literal
from tracegrade_collector.store.schema.tables import Table


@dataclass(frozen=True)
class Layout:
    cluster: str | None = None
    can_widen_merges: bool = True

    @property
    def on_cluster(self) -> str:
        return f" ON CLUSTER {literal(self.cluster)}" if self.cluster else ""

    @property
    def local_suffix(self) -> str:
        return "_local" if self.cluster else ""

    def local(self, table: Table) -> str:
        """The name of the table that holds the rows."""
        return table.name + self.local_suffix

    def alter(self, table: Table) -> str:
        return f"ALTER TABLE {self.local(table)}{self.on_cluster}"

"""Changes or deletes rows by rewriting their files. Without room for that, ClickHouse would wait forever in silence."""

import time
from collections.abc import Collection

from tracegrade_collector.store.engine.database import Database, StoreError, literal, literals
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import Table

_ACCESS_DENIED = 497
_ROOM_FOR_A_FILE = "greatest(1.1 * max(bytes_on_disk), 2097152)"  # ClickHouse reserves a tenth more, and at least 1 MiB
_LONGEST_PAUSE_SECONDS = 1


class NoRoom(StoreError):
    """The disk is too full to rewrite a file."""


def check_room(database: Database, layout: Layout, tables: Collection[Table]) -> bool:
    """Raises NoRoom. False if that cannot be told, because our user may not read the system tables."""
    names = literals(map(layout.local, tables))
    try:
        free = dict(map(tuple, database.rows("SELECT name, free_space FROM system.disks")))
        # The subquery only shows that we may read that table, which `mutate` needs.
        needed = database.rows(
            f"""SELECT disk_name, {_ROOM_FOR_A_FILE}, (SELECT count() FROM system.mutations WHERE 0) FROM system.parts
            WHERE active AND database = currentDatabase() AND table IN {names} GROUP BY disk_name"""
        )
    except StoreError as error:
        if error.code != _ACCESS_DENIED:
            raise
        return False
    for disk, size, _ in needed:
        if size > free.get(disk, size):
            raise NoRoom(
                f"the store's disk is too full: {free[disk] / 1e6:,.1f} MB are free, and rewriting its"
                f" largest file takes {size / 1e6:,.1f} MB. Make room, and try again"
            )
    return True


def delete_rows(database: Database, layout: Layout, table: Table, condition: str) -> None:
    if database.rows(f"SELECT 1 FROM {table.name} WHERE {condition} LIMIT 1"):
        mutate(database, layout, table, f"DELETE WHERE {condition}")


def mutate(database: Database, layout: Layout, table: Table, change: str) -> None:
    """Returns once the files are rewritten. It asks again and again, so closing the store ends the wait."""
    statement = f"{layout.alter(table)} {change} SETTINGS"
    if not check_room(database, layout, [table]) or layout.cluster:  # we see only one node's mutations
        database.execute(f"{statement} mutations_sync = 2, alter_sync = 2")
        return
    database.execute(f"{statement} mutations_sync = 0, alter_sync = 0")  # CLEAR COLUMN goes by the second
    pause = 0.02
    while causes := database.column(
        f"""SELECT latest_fail_reason FROM system.mutations
        WHERE database = currentDatabase() AND table = {literal(table.name)} AND NOT is_done"""
    ):
        if pause == _LONGEST_PAUSE_SECONDS:
            check_room(database, layout, [table])
            if any(causes):
                raise StoreError(f"the files of {table.name} could not be rewritten: {max(causes)}")
        time.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)

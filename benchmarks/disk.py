"""What stays on disk, for the standard load and for chats.

    python benchmarks/disk.py [FILE ...]

The files are recorded conversations, as for `chats.py`. Each table is first merged into one wide part, as a day of real
traffic is.
"""

import sys
import tempfile
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from big_store import fill, opened, standard_requests
from chat_load import made_up_chats, recorded_chats, requests_of, rounds, text_of

from tracegrade_collector.store.admin.thinning import thin_runs
from tracegrade_collector.store.engine.database import DAY_MS, Database
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import SEARCH, SPANS, TABLES

SPANS_DAYS, RUNS_DAYS = 30, 400
_LONG_LIVED = [name for name, table in TABLES.items() if table.expiry and table.expiry.kind == "runs"]


def sizes(database: Database) -> dict[str, int]:
    parts = "FROM system.parts WHERE active AND database = currentDatabase() AND rows > 0"
    for table in database.column(f"SELECT DISTINCT table {parts}"):
        database.execute(f"ALTER TABLE {table} MODIFY SETTING min_bytes_for_wide_part = 0")
        database.execute(f"OPTIMIZE TABLE {table} FINAL")
    return dict(map(tuple, database.rows(f"SELECT table, sum(bytes_on_disk) {parts} GROUP BY 1 ORDER BY 2 DESC")))


def measure(folder: Path) -> int:
    """Returns the bytes of all tables."""
    with opened(folder) as (database, _):
        runs, whole = database.value("SELECT count() FROM runs"), sizes(database)
        thin_runs(database, Layout(), int(time.time() * 1000) + 2 * SPANS_DAYS * DAY_MS, SPANS_DAYS)
        thin = sizes(database)
    listed = ", ".join(f"{name} {size / runs:,.0f}" for name, size in whole.items() if size > runs)
    print(f"  {runs:,} runs; bytes a run: {listed}")
    young, old = (sum(each.get(name, 0) for name in _LONG_LIVED) for each in (whole, thin))
    spans, searched = whole[SPANS.name] * SPANS_DAYS, (whole[SPANS.name] + whole[SEARCH.name]) * SPANS_DAYS
    for name, late in (("by default", young), (f"with details_days = {SPANS_DAYS}", old)):
        kept = young * SPANS_DAYS + late * (RUNS_DAYS - SPANS_DAYS)
        ratios = f"{kept / spans:.1f}× the spans, {kept / searched:.1f}× the spans with their search text"
        print(f"  {RUNS_DAYS} days of runs {name} ({late / runs:.0f} bytes an old run): {ratios}", flush=True)
    return sum(whole.values())


def stored(bodies: Iterable[bytes]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), bodies)
        return measure(Path(folder))


def report(files: list[Path]) -> None:
    print("the standard load")
    stored(standard_requests())
    print("chats")
    chats = recorded_chats(files) if files else made_up_chats()
    size = stored(body for traces in rounds(chats) for body in requests_of(traces))
    apart, together = sum(len(zlib.compress(text_of([chat]))) for chat in chats), len(zlib.compress(text_of(chats)))
    print(f"  {size:,} bytes, against their text once through gzip:")
    print(
        f"  {size / apart:.1f}× with a file for each chat ({apart:,}), {size / together:.1f}× with one ({together:,})"
    )


if __name__ == "__main__":
    report(list(map(Path, sys.argv[1:])))

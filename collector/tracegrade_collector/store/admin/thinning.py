"""Takes from old runs what costs most of their disk, and what no figure depends on."""

from tracegrade_collector.store.admin.mutations import delete_rows, mutate
from tracegrade_collector.store.engine.database import DAY_MS, Database, instant, literal
from tracegrade_collector.store.results.columns import STEP_FIELDS
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import LINKS, RUNS, TASK_DAYS, TASKS, VERDICTS

_STEP = {name: f"tupleElement(step, '{name}')" for name in STEP_FIELDS}  # older servers take no dot in a mutation
_THIN_STEP = _STEP | {
    "span_id": "''",
    "arguments": "NULL",
    "offset_ms": "NULL",
    "duration_ms": "round({0}, if({0} < 1, 3, if({0} < 100, 1, 0)))".format(_STEP["duration_ms"]),
}
_STEPS = f"arrayMap(step -> ({', '.join(_THIN_STEP.values())}), step_list)"
_HAS_DETAILS = """input IS NOT NULL OR output IS NOT NULL
    OR arrayExists((id, arguments) -> id != '' OR arguments IS NOT NULL, step_list.span_id, step_list.arguments)"""


def thin_runs(database: Database, layout: Layout, now_ms: int, days: int) -> None:
    """A whole day's runs at a time, so that each file is rewritten once. Safe to repeat."""
    today = now_ms - now_ms % DAY_MS
    before = instant(max(0, today - days * DAY_MS))
    for table, margin in ((RUNS, 0), (TASKS, TASK_DAYS)):
        old = f"first_arrived_at < {instant(max(0, today - (days + margin) * DAY_MS))}"
        for day in database.column(
            f"SELECT DISTINCT toYYYYMMDD(first_arrived_at) FROM {table.name} WHERE {old} AND ({_HAS_DETAILS})"
        ):
            part = f"IN PARTITION ID {literal(str(day))}"
            # Setting a text to NULL would only mark it, and leave its bytes in the file.
            mutate(database, layout, table, f"CLEAR COLUMN input {part}, CLEAR COLUMN output {part}")
            mutate(database, layout, table, f"UPDATE step_list = {_STEPS} {part} WHERE 1")
    # A score that names only a response is found through these links when its trace is deleted, so it goes first.
    # After a day it has been copied to its run, or never will be.
    delete_rows(database, layout, VERDICTS, f"trace_id = '' AND arrived_at < {instant(max(0, now_ms - 2 * DAY_MS))}")
    delete_rows(database, layout, LINKS, f"kind IN ('call', 'lone_call', 'lone_reply') AND first_arrived_at < {before}")

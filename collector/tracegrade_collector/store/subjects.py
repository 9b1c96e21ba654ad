"""Finds every trace of a session, a user or a tenant: scored or not, with or without its spans."""

from collections.abc import Collection
from typing import Literal

from tracegrade_collector.store.database import Database, literals
from tracegrade_scorers.reading.identity import identify
from tracegrade_scorers.reading.run import Run
from tracegrade_scorers.reading.spans import Span

Subject = Literal["session_id", "user", "tenant"]


def traces_of(database: Database, subject: Subject, values: Collection[str]) -> set[str]:
    named = f"{subject} IN {literals(values)}"
    found = {row[0] for row in database.rows(f"SELECT DISTINCT trace_id FROM run_rows WHERE {named}")}
    # Often only the first turn of a conversation says whose it is.
    turns = f"SELECT arrayJoin(trace_ids) FROM task_rows WHERE {named}"
    unnamed = database.rows(f"SELECT trace_id FROM runs WHERE {subject} = '' AND trace_id GLOBAL IN ({turns})")
    return found | {row[0] for row in unnamed} | _by_attributes(database, subject, values)


def _by_attributes(database: Database, subject: Subject, values: Collection[str]) -> set[str]:
    """SQL finds the attributes that hold such a value; the reader of runs says what they mean."""
    wanted = literals(values)
    holds = f"""(key, text) -> text IN {literals([*values, *(f'"{value}"' for value in values)])} OR (key = 'metadata'
        AND arrayExists(pair -> pair.2 IN {wanted}, JSONExtractKeysAndValues(text, 'String')))"""
    rows = database.rows(
        f"""SELECT mapFilter({holds}, SpanAttributes) AS own, mapFilter({holds}, ResourceAttributes) AS shared,
            groupUniqArray(TraceId)
        FROM span_rows WHERE notEmpty(own) OR notEmpty(shared) GROUP BY own, shared"""
    )
    found = set()
    for attributes, resource, trace_ids in rows:
        run, span = Run("", []), Span("", "", "", "", 0, 0, attributes, resource)
        identify(run, [span], [span])
        if getattr(run, subject) in values:
            found.update(trace_ids)
    return found


def echoes_of(database: Database, trace_ids: Collection[str]) -> set[str]:
    """The traces that only repeat a model call of these. They hold the same prompt, and seldom the user."""
    calls = f"SELECT key FROM trace_links WHERE kind IN ('call', 'lone_call') AND trace_id IN {literals(trace_ids)}"
    sharing = f"SELECT trace_id FROM trace_links WHERE kind IN ('lone_call', 'lone_reply') AND key GLOBAL IN ({calls})"
    rows = database.rows(
        f"SELECT trace_id FROM skipped_traces WHERE outcome = 'echo' AND trace_id GLOBAL IN ({sharing})"
    )
    return {row[0] for row in rows}

"""Finds every trace of a session, a user or a tenant: scored or not, with or without its spans."""

from collections.abc import Collection, Iterator
from typing import Literal

from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.store.access.owners import holdings
from tracegrade_collector.store.admin.deletion import in_groups
from tracegrade_collector.store.engine.database import Database, literal, literals
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.assembly.identity import IDENTITY_KEY_PATTERN, identify

Subject = Literal["session_id", "user", "tenant"]
Identity = tuple[Run, list[str]]  # a run with only its names, and the traces that give them


def traces_of(database: Database, subject: Subject, values: Collection[str]) -> set[str]:
    found = _naming(database, subject, values)
    if subject == "session_id":
        return found
    # Often only the first turn of a conversation says whose it is.
    own = [run for run, _ in identities(database, found)]
    sessions = {(run.service, run.session_id) for run in own if run.session_id}
    tenants = {run.tenant for run in own if run.tenant}
    for session_ids in in_groups({str(session_id) for _, session_id in sessions}):
        turns, of_others = set(), set()
        for run, trace_ids in identities(database, _naming(database, "session_id", session_ids)):
            if (run.service, run.session_id) in sessions:
                turns.update(trace_ids)
            if getattr(run, subject) or (run.tenant and tenants and run.tenant not in tenants):
                of_others.update(trace_ids)
        found |= turns - of_others
    return found


def _naming(database: Database, subject: Subject, values: Collection[str]) -> set[str]:
    wanted = literals(values)
    found = set(database.column(f"SELECT DISTINCT trace_id FROM run_rows WHERE {subject} IN {wanted}"))
    holds = f"""text IN {literals([*values, *(f'"{value}"' for value in values)])} OR (key = 'metadata'
        AND arrayExists(pair -> pair.2 IN {wanted}, JSONExtractKeysAndValues(text, 'String')))"""
    for run, trace_ids in _read_attributes(database, holds, "1"):
        if getattr(run, subject) in values:
            found.update(trace_ids)
    return found


def identities(database: Database, trace_ids: Collection[str]) -> Iterator[Identity]:
    """The sessions, users and tenants that these traces' rows and spans name. A trace can be in several."""
    for group in in_groups(trace_ids):
        ids = literals(group)
        for service, session_id, user, tenant, members in database.rows(
            f"""SELECT service, session_id, user, tenant, groupUniqArray(trace_id) FROM run_rows
            WHERE trace_id IN {ids} GROUP BY service, session_id, user, tenant"""
        ):
            yield Run("", [], service=service, session_id=session_id, user=user, tenant=tenant), members
        yield from _read_attributes(database, f"match(key, {literal(IDENTITY_KEY_PATTERN)})", f"TraceId IN {ids}")


def _read_attributes(database: Database, picked: str, among: str) -> Iterator[Identity]:
    """SQL picks attributes by `key` and `text`; the reader of runs says what they mean."""
    for service, attributes, resource, trace_ids in database.rows(
        f"""SELECT ServiceName, mapFilter((key, text) -> {picked}, SpanAttributes) AS own,
            mapFilter((key, text) -> {picked}, ResourceAttributes) AS shared, groupUniqArray(TraceId)
        FROM span_rows WHERE {among} AND (notEmpty(own) OR notEmpty(shared)) GROUP BY ServiceName, own, shared"""
    ):
        run, span = Run("", []), Span("", "", "", "", 0, 0, attributes, resource)
        identify(run, [span], [span])
        run.service = service
        yield run, trace_ids


def deletable(database: Database, trace_ids: Collection[str], narrowing: Narrowing) -> set[str]:
    """Those that a token so narrowed may delete, with the traces that only duplicate their model calls."""
    traces = set(trace_ids)
    if narrowing:
        traces = {id for id, had in holdings(database, narrowing, traces).items() if had.has_own and not had.has_others}
    duplicates = {id for group in in_groups(traces) for id in _duplicates_of(database, group)}
    if narrowing:
        duplicates -= {id for id, had in holdings(database, narrowing, duplicates).items() if had.has_others}
    return traces | duplicates


def _duplicates_of(database: Database, trace_ids: Collection[str]) -> set[str]:
    """The traces that only repeat a model call of these. They hold the same prompt, and seldom the user."""
    calls = f"SELECT key FROM trace_links WHERE kind IN ('call', 'lone_call') AND trace_id IN {literals(trace_ids)}"
    sharing = f"SELECT trace_id FROM trace_links WHERE kind IN ('lone_call', 'lone_reply') AND key GLOBAL IN ({calls})"
    echoes = f"SELECT trace_id FROM skipped_traces WHERE outcome = 'echo' AND trace_id GLOBAL IN ({sharing})"
    return set(database.column(echoes))

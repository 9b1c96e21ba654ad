"""The traces of one conversation."""

from tracegrade_collector.store.engine.database import Database, literal


def traces_of_task(database: Database, service: str, session_id: str, trace_id: str) -> list[str]:
    """Just that trace, if its conversation is not scored."""
    rows = database.rows(
        f"""SELECT trace_ids FROM task_rows FINAL WHERE outcome = 'run' AND service = {literal(service)}
        AND session_id = {literal(session_id)} AND has(trace_ids, {literal(trace_id)}) LIMIT 1"""
    )
    return list(rows[0][0]) if rows else [trace_id]

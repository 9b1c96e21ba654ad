"""Changes part of a stored row, by writing the row again one revision higher.

A later scoring of the trace has a far higher revision, so it always wins.
"""

import threading

# Two threads that revised the same row at once would write the same revision, and one change would be lost.
REVISING = threading.Lock()


def latest_revisions(table: str, condition: str, key: str) -> str:
    return f"(SELECT * FROM {table} WHERE {condition} ORDER BY revision DESC LIMIT 1 BY {key})"

"""The pages and `tracegrade score` show only the start of a trace's id, so that is what people give."""

import re

from tracegrade._shared.collector_client import Client
from tracegrade._shared.errors import TracegradeError


def checked_trace_id(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{8,32}", text := text.strip()):
        raise TracegradeError(f"'{text[:70]}' is no trace id, which has 32 hex digits. Its first 8 will do")
    return text.lower()


def whole_trace_id(client: Client, text: str) -> str:
    if len(start := checked_trace_id(text)) == 32:
        return start
    runs = client.get("/api/runs", q=start, limit=100)["runs"]
    ids: list[str] = [run["trace_id"] for run in runs if run["trace_id"].startswith(start)]
    if len(ids) != 1:
        raise TracegradeError(f"{'more than one' if ids else 'no'} run has an id that starts with {start}")
    return ids[0]

"""Gathers spans and log records by trace id."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby

from tracegrade_scorers.model.span import LogRecord, Span, Trace

_MEMORY_BYTES = 48 * 2**20
_RECORD_BYTES = 1500  # a rough size of one record's objects, without its text


def group(spans: Iterable[Span], logs: Iterable[LogRecord] = ()) -> list[Trace]:
    return list(gather(chain(spans, logs)))


def gather(records: Iterable[Span | LogRecord]) -> Iterator[Trace]:
    """Whole traces, in order of first appearance. What does not fit in memory waits in a temporary file."""
    source = iter(records)
    traces, more = _fill(source)
    if not more:
        yield from traces.values()
        return
    with closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE pieces (trace_id TEXT, piece BLOB)")
        while traces:
            spool.executemany("INSERT INTO pieces VALUES (?, ?)", ((key, pickle.dumps(t)) for key, t in traces.items()))
            traces.clear()
            traces, _ = _fill(source)
        spool.execute("CREATE INDEX by_trace ON pieces (trace_id)")
        rows = spool.execute(
            "SELECT first, piece FROM (SELECT trace_id, min(rowid) AS first FROM pieces GROUP BY trace_id)"
            " JOIN pieces USING (trace_id) ORDER BY first"
        )
        for _, pieces in groupby(rows, key=lambda row: row[0]):
            whole = Trace()
            for _, piece in pieces:
                part = pickle.loads(piece)
                whole.spans += part.spans
                whole.logs += part.logs
            yield whole


def _fill(source: Iterator[Span | LogRecord]) -> tuple[dict[str, Trace], bool]:
    traces: dict[str, Trace] = defaultdict(Trace)
    size = 0
    for record in source:
        if isinstance(record, Span):
            traces[record.trace_id].spans.append(record)
        else:
            traces[record.trace_id].logs.append(record)
        size += _RECORD_BYTES + sum(map(len, record.attributes.values()))
        if size > _MEMORY_BYTES:
            return traces, True
    return traces, False

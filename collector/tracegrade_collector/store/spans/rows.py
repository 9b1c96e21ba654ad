"""Spans and log records to rows, and back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import orjson

from tracegrade_collector.store.engine.database import Database, literal, literals, time_text
from tracegrade_collector.store.spans.arrivals import Arrived, look_up, rows_of
from tracegrade_scorers.model.span import Event, Link, LogRecord, Span, Trace
from tracegrade_scorers.reading.assembly.identity import (
    JSON_METADATA_KEY,
    SESSION_IN_JSON_PATTERN,
    SESSION_KEY_PATTERN,
    SESSION_KEYS,
    session_in,
)

_SLOT_NS = 10**10
_INSERT_BYTES = 32 * 2**20
# With thousands of ids the bloom filter matches nearly everything, and costs more than it saves.
_EVENTS_AND_LINKS = slice(-3, -1)  # in a row of the fields of Span
_BY_KEY = "SETTINGS use_skip_indexes = 0, max_threads = 1, max_block_size = 2048"


class Outline(NamedTuple):
    """What sampling needs to know of a trace, worked out without reading it into Python."""

    service: str
    session: str
    failed: bool
    spans: int


def insert_spans(database: Database, spans: Iterable[Span], stamp: int) -> None:
    arrived = time_text(stamp * 10**6)
    rows = (
        (
            time_text(span.start_ns),
            span.trace_id,
            span.span_id,
            span.parent_id,
            span.trace_state,
            span.name,
            span.kind,
            span.resource.get("service.name", ""),
            span.resource,
            span.scope,
            span.scope_version,
            span.attributes,
            span.end_ns - span.start_ns,
            span.status,
            span.status_message,
            [time_text(event.time_ns) for event in span.events],
            [event.name for event in span.events],
            [event.attributes for event in span.events],
            [link.trace_id for link in span.links],
            [link.span_id for link in span.links],
            [link.trace_state for link in span.links],
            [link.attributes for link in span.links],
            span.remote_parent,
            arrived,
            span.start_ns // _SLOT_NS,
        )
        for span in spans
    )
    for data in _blocks(rows):
        database.insert("span_rows", data, "JSONCompactEachRow")


def insert_logs(database: Database, logs: Iterable[LogRecord], stamp: int) -> None:
    arrived = time_text(stamp * 10**6)
    rows = (
        {
            "Timestamp": time_text(record.time_ns),
            "TraceId": record.trace_id,
            "SpanId": record.span_id,
            "EventName": record.event_name,
            "ServiceName": record.resource.get("service.name", ""),
            "Body": record.body,
            "ResourceAttributes": record.resource,
            "ScopeName": record.scope,
            "LogAttributes": record.attributes,
            "ArrivedAt": arrived,
            "Slot": record.time_ns // _SLOT_NS,
            "Position": position,
        }
        for position, record in enumerate(logs)
    )
    for data in _blocks(rows):
        database.insert("log_rows", data, "JSONEachRow")


def _blocks(rows: Iterable[object]) -> Iterator[bytes]:
    block = bytearray()
    for row in rows:
        block += orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        if len(block) > _INSERT_BYTES:
            yield bytes(block)
            block.clear()
    if block:
        yield bytes(block)


def fetch_trace(database: Database, trace_id: str) -> Trace | None:
    return fetch_traces(database, look_up(database, [trace_id])).get(trace_id)


def fetch_traces(database: Database, arrived: Collection[Arrived]) -> dict[str, Trace]:
    """Each span and log record once. Give it no more than `in_chunks` does at a time."""
    traces: dict[str, Trace] = defaultdict(Trace)
    if arrived:
        for span in _spans(database, arrived):
            traces[span.trace_id].spans.append(span)
    if with_logs := [trace for trace in arrived if trace.logs or len(arrived) == 1]:
        for row in database.rows(
            f"""SELECT TraceId, SpanId, toUnixTimestamp64Nano(Timestamp), EventName, Body, LogAttributes,
                ResourceAttributes, ScopeName
            FROM log_rows WHERE {rows_of(with_logs)} ORDER BY ArrivedAt, Position
            LIMIT 1 BY TraceId, Digest {_BY_KEY}"""
        ):
            record = LogRecord(*row)
            traces[record.trace_id].logs.append(record)
    return dict(traces)


def _first_wins(column: str) -> str:
    """The engine's decoder keeps both of two equal keys, and a JSON parser would take the last."""
    keys = f"CAST(mapKeys({column}) AS Array(String))"
    firsts = f"arrayFilter((pair, n) -> n = 1, arrayZip({keys}, mapValues({column})), arrayEnumerateUniq({keys}))"
    plain = "Map(String, String)"
    return f"if(arrayUniq({keys}) = length({column}), CAST({column} AS {plain}), CAST({firsts} AS {plain}))"


def _span_source(arrived: Collection[Arrived]) -> str:
    """What follows FROM in a query for these traces' spans."""
    ours = f"span_rows WHERE {rows_of(arrived)}"
    if not (elsewhere := [trace for trace in arrived if trace.in_place]):
        return ours
    slots = {slot for trace in elsewhere for slot in trace.slots}
    return f"""(SELECT * EXCEPT (ArrivedAt, Slot) FROM {ours} UNION ALL SELECT *, false FROM in_place_spans
        WHERE toDateTime(Timestamp) BETWEEN {min(slots) * 10} AND {min(max(slots) * 10 + 9, 2**32 - 1)}
            AND intDiv(toUnixTimestamp(toDateTime(Timestamp)), 10) IN {literals(slots)}
            AND TraceId IN {literals(trace.trace_id for trace in elsewhere)} SETTINGS use_skip_indexes = 1)"""


def _spans(database: Database, arrived: Collection[Arrived]) -> Iterator[Span]:
    rows = database.rows(
        f"""SELECT TraceId, SpanId, ParentSpanId, SpanName, toUnixTimestamp64Nano(Timestamp) AS start,
            start + toInt64(Duration), {_first_wins("SpanAttributes")}, {_first_wins("ResourceAttributes")},
            SpanKind, StatusCode, StatusMessage, ScopeName, ScopeVersion, RemoteParent,
            arrayMap((name, time, pairs) -> (name, toUnixTimestamp64Nano(time), {_first_wins("pairs")}),
                `Events.Name`, `Events.Timestamp`, `Events.Attributes`),
            arrayMap((trace, span, state, pairs) -> (trace, span, state, {_first_wins("pairs")}),
                `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`),
            TraceState
        FROM {_span_source(arrived)} LIMIT 1 BY TraceId, SpanId, Duration
        {_BY_KEY}, output_format_json_named_tuples_as_objects = 0"""
    )
    for row in rows:
        events, links = row[_EVENTS_AND_LINKS]
        row[_EVENTS_AND_LINKS] = (
            tuple(Event(*event) for event in events) if events else (),
            tuple(Link(*link) for link in links) if links else (),
        )
        yield Span(*row)


def outlines(database: Database, arrived: Collection[Arrived]) -> dict[str, Outline]:
    """SQL picks the few spans that could name the session, outermost first, and the reader of runs decides."""
    if not arrived:
        return {}
    names_session = f"""match(key, {literal(SESSION_KEY_PATTERN)})
        OR (key = {literal(JSON_METADATA_KEY)} AND match(text, {literal(SESSION_IN_JSON_PATTERN)}))"""
    rows = database.rows(
        f"""WITH mapFilter((key, text) -> text != '' AND ({names_session}), SpanAttributes) AS naming
        SELECT TraceId, argMin(ServiceName, (ParentSpanId != '', Timestamp, SpanId)),
            arraySlice(arraySort(groupArrayIf((
                NOT hasAny(mapKeys(naming), {literals(SESSION_KEYS)}), ParentSpanId != '', Timestamp,
                -toInt64(Duration), toJSONString(naming)), notEmpty(naming))), 1, 4).5,
            max(StatusCode = 'Error' OR SpanAttributes['error.type'] != ''), uniqExact(SpanId)
        FROM {_span_source(arrived)} GROUP BY TraceId {_BY_KEY}"""
    )
    return {
        trace_id: Outline(service, session_in(list(map(orjson.loads, naming))) or "", failed, spans)
        for trace_id, service, naming, failed, spans in rows
    }


def sampling_draws(database: Database, keys: Collection[str]) -> dict[str, float]:
    """For each session or trace id, a number in [0, 1) that never changes."""
    draw = f"bitShiftRight(sipHash64(key), 11) / {2**53}"
    return dict(map(tuple, database.rows(f"SELECT arrayJoin({literals(keys)}) AS key, {draw}"))) if keys else {}

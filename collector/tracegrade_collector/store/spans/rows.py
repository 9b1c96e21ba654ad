"""Spans and log records to rows, and back."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import starmap
from typing import Any, NamedTuple

import orjson

from tracegrade_collector.store.engine.database import Database, literal, literals, time_text
from tracegrade_collector.store.spans.arrivals import Arrived, look_up, rows_of
from tracegrade_scorers.model.span import KINDS, STATUSES, Event, Link, LogRecord, Span, Trace
from tracegrade_scorers.reading.assembly.identity import (
    JSON_METADATA_KEY,
    SESSION_IN_JSON_PATTERN,
    SESSION_KEY_PATTERN,
    SESSION_KEYS,
    session_in,
)
from tracegrade_scorers.reading.assembly.roots import roots_among

_SLOT_NS = 10**10
_SLICE_BYTES = 8 * 2**20
_INSERT_BYTES = 32 * 2**20
_EVENTS_AND_LINKS = slice(-3, -1)  # in a row of the fields of Span
# With thousands of ids the bloom filter matches nearly everything, and costs more than it saves.
_BY_KEY = "SETTINGS use_skip_indexes = 0, max_threads = 1, max_block_size = 2048"


class TraceRows(NamedTuple):
    """As the engine sends them, so that another process can do the parsing."""

    spans: bytes
    logs: bytes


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
    return traces_in(fetch_rows(database, arrived))


def fetch_in_slices(database: Database, arrived: Arrived) -> Trace:
    """One trace, a few slots at a time, so that neither the engine's reply nor one parse of it is very large."""
    trace, slots = Trace(), sorted(arrived.slots)
    step = max(1, len(slots) * _SLICE_BYTES // max(arrived.size, 1))
    for start in range(0, len(slots), step):
        for part in fetch_traces(database, [arrived._replace(slots=slots[start : start + step])]).values():
            trace.spans += part.spans
            trace.logs += part.logs
    return trace


def fetch_spans(database: Database, arrived: Arrived, starts: Mapping[str, int], with_logs: bool) -> Trace:
    """Only some spans of a trace, each found by its key. `starts` has their start times by span id."""
    chosen = f"SpanId IN {literals(starts)}"
    own_slots = arrived._replace(slots=[start // _SLOT_NS for start in starts.values()])
    logs = database.lines(_logs_query([arrived], chosen)) if with_logs else b""
    return traces_in(TraceRows(database.lines(_spans_query([own_slots], chosen)), logs)).get(arrived.trace_id, Trace())


def with_spans(database: Database, arrived: Collection[Arrived]) -> set[str]:
    """The ids of those whose spans are still kept."""
    return set(database.column(f"SELECT DISTINCT TraceId FROM {span_source(arrived)} {_BY_KEY}")) if arrived else set()


def fetch_rows(database: Database, arrived: Collection[Arrived]) -> TraceRows:
    with_logs = [trace for trace in arrived if trace.logs or len(arrived) == 1]
    return TraceRows(
        database.lines(_spans_query(arrived)) if arrived else b"",
        database.lines(_logs_query(with_logs)) if with_logs else b"",
    )


def traces_in(rows: TraceRows) -> dict[str, Trace]:
    traces: dict[str, Trace] = defaultdict(Trace)
    for line in rows.spans.splitlines():
        span, pairs_lost = _span(orjson.loads(line))
        if pairs_lost:
            span, _ = _span(json.loads(line, object_pairs_hook=_first_wins))
        traces[span.trace_id].spans.append(span)
    for line in rows.logs.splitlines():
        record = LogRecord(*orjson.loads(line))
        traces[record.trace_id].logs.append(record)
    return dict(traces)


def _span(row: list[Any]) -> tuple[Span, int]:
    """With the number of attributes that went missing because their key came twice."""
    pairs = row.pop()
    span = Span(*row)
    pairs -= len(span.attributes) + len(span.resource)
    events, links = row[_EVENTS_AND_LINKS]
    span.events = span.links = ()
    if events or links:
        span.events, span.links = tuple(starmap(Event, events)), tuple(starmap(Link, links))
        pairs -= sum([len(each[-1]) for each in events + links])
    return span, pairs


def _first_wins(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The engine's decoder keeps both of two equal keys. SQL reads the first, and a JSON parser would take the last."""
    values: dict[str, str] = {}
    for key, value in pairs:
        values.setdefault(key, value)
    return values


def span_source(arrived: Collection[Arrived], only: str = "1") -> str:
    """What follows FROM in a query for these traces' spans."""
    ours = f"span_rows WHERE {rows_of(arrived)} AND {only}"
    if not (elsewhere := [trace for trace in arrived if trace.in_place]):
        return ours
    slots = {slot for trace in elsewhere for slot in trace.slots}
    return f"""(SELECT * EXCEPT (ArrivedAt, Slot) FROM {ours} UNION ALL SELECT *, false FROM in_place_spans
        WHERE toDateTime(Timestamp) BETWEEN {min(slots) * 10} AND {min(max(slots) * 10 + 9, 2**32 - 1)}
            AND intDiv(toUnixTimestamp(toDateTime(Timestamp)), 10) IN {literals(slots)}
            AND TraceId IN {literals(trace.trace_id for trace in elsewhere)} AND {only}
        SETTINGS use_skip_indexes = 1)"""


def _spans_query(arrived: Collection[Arrived], only: str = "1") -> str:
    """Another program's table may hold any text as a kind or a status, or none."""
    return f"""SELECT TraceId, SpanId, ParentSpanId, SpanName, toUnixTimestamp64Nano(Timestamp) AS start,
            start + toInt64(Duration), SpanAttributes, ResourceAttributes,
            if(SpanKind IN {literals(KINDS)}, SpanKind, {literal(KINDS[0])}),
            if(StatusCode IN {literals(STATUSES)}, StatusCode, {literal(STATUSES[0])}),
            StatusMessage, ScopeName, ScopeVersion, RemoteParent,
            arrayZip(`Events.Name`, arrayMap(t -> toUnixTimestamp64Nano(t), `Events.Timestamp`), `Events.Attributes`),
            arrayZip(`Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`), TraceState,
            length(SpanAttributes) + length(ResourceAttributes)
                + arraySum(m -> length(m), `Events.Attributes`) + arraySum(m -> length(m), `Links.Attributes`)
        FROM {span_source(arrived, only)} LIMIT 1 BY TraceId, SpanId, Duration
        {_BY_KEY}, output_format_json_named_tuples_as_objects = 0"""


def _logs_query(arrived: Collection[Arrived], only: str = "1") -> str:
    return f"""SELECT TraceId, SpanId, toUnixTimestamp64Nano(Timestamp), EventName, Body, LogAttributes,
            ResourceAttributes, ScopeName
        FROM log_rows WHERE {rows_of(arrived)} AND {only}
        ORDER BY ArrivedAt, Position LIMIT 1 BY TraceId, Digest {_BY_KEY}"""


def without_root(database: Database, arrived: Collection[Arrived]) -> set[str]:
    """Of traces that seem to have a root, those in which it is only a service that the agent has called."""
    if not (ours := [trace for trace in arrived if not trace.in_place]):
        return set()
    rows = database.rows(
        f"""SELECT TraceId, groupArray((SpanId, ParentSpanId, toUnixTimestamp64Nano(Timestamp), Duration, RemoteParent))
        FROM span_rows WHERE {rows_of(ours)} GROUP BY TraceId HAVING min(ParentSpanId) != '' AND NOT min(RemoteParent)
        {_BY_KEY}, output_format_json_named_tuples_as_objects = 0"""
    )
    found = set()
    for trace_id, spans in rows:
        known = {span[0] for span in spans}
        tops = [
            Span(trace_id, span_id, parent, "", start, start + duration, {}, {}, remote_parent=is_remote)
            for span_id, parent, start, duration, is_remote in spans
            if parent not in known
        ]
        if tops and not roots_among(tops):
            found.add(trace_id)
    return found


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
        FROM {span_source(arrived)} GROUP BY TraceId {_BY_KEY}"""
    )
    return {
        trace_id: Outline(service, session_in(list(map(orjson.loads, naming))) or "", failed, spans)
        for trace_id, service, naming, failed, spans in rows
    }


def sampling_draws(database: Database, keys: Collection[str]) -> dict[str, float]:
    """For each session or trace id, a number in [0, 1) that never changes."""
    draw = f"bitShiftRight(sipHash64(key), 11) / {2**53}"
    return dict(map(tuple, database.rows(f"SELECT arrayJoin({literals(keys)}) AS key, {draw}"))) if keys else {}

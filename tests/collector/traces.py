"""Small hand-made agent traces."""

import json

from tests.support.collector import START
from tracegrade_scorers.model.span import Span

NOW_NS = int(START) * 10**9
# As the OpenTelemetry Collector's ClickHouse exporter creates it.
_PAIRS = "Map(LowCardinality(String), String)"
EXPORTERS_TABLE = f"""(Timestamp DateTime64(9), TraceId String, SpanId String, ParentSpanId String, TraceState String,
    SpanName LowCardinality(String), SpanKind LowCardinality(String), ServiceName LowCardinality(String),
    ResourceAttributes {_PAIRS}, ScopeName String, ScopeVersion String, SpanAttributes {_PAIRS}, Duration UInt64,
    StatusCode LowCardinality(String), StatusMessage String,
    Events Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes {_PAIRS}),
    Links Nested(TraceId String, SpanId String, TraceState String, Attributes {_PAIRS}),
    INDEX idx_trace_id TraceId TYPE bloom_filter(0.001) GRANULARITY 1)
    ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"""


def trace_id(number):
    return f"{number:032x}"


def span(trace, number, attributes=None, parent=1, at=0.0, service="shop", **fields):
    start = NOW_NS + int((at + number) * 10**9)
    parent_id = f"{parent:016x}" if parent and parent != number else ""
    resource = {"service.name": service, "service.version": "1.0"}
    return Span(
        trace_id(trace), f"{number:016x}", parent_id, "step", start, start + 10**8, attributes or {}, resource, **fields
    )


def root(trace, session=None, text="hello", more=None, **fields):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk", "tracegrade.input": text}
    return span(
        trace, 1, attributes | ({"gen_ai.conversation.id": session} if session else {}) | (more or {}), **fields
    )


def chat(trace, number, tokens=1000, model="gpt-4o", response=None, **fields):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.response.id": response or f"r-{trace}-{number}",
        "gen_ai.usage.input_tokens": str(tokens),
        "gen_ai.usage.output_tokens": "100",
    }
    return span(trace, number, attributes, **fields)


def tool(trace, number, ok=True, name="refund", **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps({"order": 7}),
        "gen_ai.tool.call.result": "done" if ok else "Error: busy",
    }
    return span(trace, number, attributes, status="Unset" if ok else "Error", **fields)


def run(trace, session=None, ok=True, **fields):
    """Two model calls at $0.0035 each, and one tool call."""
    return [
        root(trace, session, **fields),
        chat(trace, 2, **fields),
        tool(trace, 3, ok, **fields),
        chat(trace, 4, **fields),
    ]

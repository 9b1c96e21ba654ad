"""Spans and log records as they were sent, and when they arrived."""

from tracegrade_collector.store.schema.table import Expiry, Table, compressed

ATTRIBUTES = "Map(LowCardinality(String), String)"
SPAN_BYTES = "byteSize(SpanAttributes, ResourceAttributes, `Events.Attributes`, `Links.Attributes`, StatusMessage)"

# `Slot` is the span's start in tens of seconds. The key keeps a time range, and within it a trace, together, and is
# the same for a span that is sent again.
SPANS = Table(
    "span_rows",
    compressed(f"""
        Timestamp DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1))
        TraceId String
        SpanId String
        ParentSpanId String
        TraceState String
        SpanName LowCardinality(String)
        SpanKind LowCardinality(String)
        ServiceName LowCardinality(String)
        ResourceAttributes {ATTRIBUTES}
        ScopeName String
        ScopeVersion String
        SpanAttributes {ATTRIBUTES}
        Duration UInt64
        StatusCode LowCardinality(String)
        StatusMessage String
        `Events.Timestamp` Array(DateTime64(9, 'UTC'))
        `Events.Name` Array(LowCardinality(String))
        `Events.Attributes` Array({ATTRIBUTES})
        `Links.TraceId` Array(String)
        `Links.SpanId` Array(String)
        `Links.TraceState` Array(String)
        `Links.Attributes` Array({ATTRIBUTES})
        RemoteParent Bool
        ArrivedAt DateTime64(3, 'UTC')
        Slot UInt32
        INDEX by_trace TraceId TYPE bloom_filter(0.001) GRANULARITY 4
        INDEX by_time Timestamp TYPE minmax GRANULARITY 4
        INDEX by_arrival ArrivedAt TYPE minmax GRANULARITY 4"""),
    order="Slot, TraceId, SpanId",
    engine="ReplacingMergeTree",
    partition="toDate(ArrivedAt)",
    shard_by="TraceId",
    expiry=Expiry("ArrivedAt", "spans"),
    wide_merges=True,  # at the default width, merges take a third of the CPU under load
)

LOGS = Table(
    "log_rows",
    compressed(f"""
        Timestamp DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1))
        TraceId String
        SpanId String
        EventName LowCardinality(String)
        ServiceName LowCardinality(String)
        Body String
        ResourceAttributes {ATTRIBUTES}
        ScopeName String
        LogAttributes {ATTRIBUTES}
        ArrivedAt DateTime64(3, 'UTC')
        Slot UInt32
        Position UInt32
        Digest UInt64 DEFAULT cityHash64(Timestamp, SpanId, EventName, Body, toString(LogAttributes))
        INDEX by_trace TraceId TYPE bloom_filter(0.001) GRANULARITY 4
        INDEX by_time Timestamp TYPE minmax GRANULARITY 4
        INDEX by_arrival ArrivedAt TYPE minmax GRANULARITY 4"""),
    order="Slot, TraceId, Digest",
    engine="ReplacingMergeTree",
    partition="toDate(ArrivedAt)",
    shard_by="TraceId",
    expiry=Expiry("ArrivedAt", "spans"),
)

# A row for each trace in each insert: the scoring loop's queue, and the index from a trace id to its rows in every
# other table. It has to outlast the runs. `InPlace` spans are in another program's table.
ARRIVALS = Table(
    "arrivals",
    compressed("""
        TraceId String
        ArrivedAt DateTime64(3, 'UTC')
        HasRoot Bool
        Spans UInt32
        Logs UInt32
        Bytes UInt64
        Slots Array(UInt32)
        InPlace Bool"""),
    order="TraceId",
    partition="toYYYYMM(ArrivedAt)",
    granularity=256,
    expiry=Expiry("ArrivedAt", "runs", margin=7),
)

HANDOVERS = Table(
    "handovers",
    "TraceId String, ArrivedAt DateTime64(3, 'UTC'), Route UInt64, Forced Bool",
    order="ArrivedAt",
    partition="toDate(ArrivedAt)",
    shard_by="TraceId",
    expiry=Expiry("ArrivedAt", "spans"),
)

FIRST: list[Table | str] = [
    SPANS,
    LOGS,
    ARRIVALS,
    HANDOVERS,
    f"""CREATE MATERIALIZED VIEW IF NOT EXISTS span_arrivals TO arrivals AS
        SELECT TraceId, ArrivedAt, max(ParentSpanId = '' OR RemoteParent) AS HasRoot, count() AS Spans,
            sum({SPAN_BYTES}) AS Bytes, groupUniqArray(Slot) AS Slots
        FROM span_rows GROUP BY TraceId, ArrivedAt""",
    """CREATE MATERIALIZED VIEW IF NOT EXISTS log_arrivals TO arrivals AS
        SELECT TraceId, ArrivedAt, count() AS Logs, sum(byteSize(Body, LogAttributes, ResourceAttributes)) AS Bytes,
            groupUniqArray(Slot) AS Slots
        FROM log_rows WHERE TraceId != '' AND EventName != 'gen_ai.evaluation.result' GROUP BY TraceId, ArrivedAt""",
    "CREATE VIEW IF NOT EXISTS otel_traces AS SELECT * EXCEPT (RemoteParent, ArrivedAt, Slot) FROM span_rows FINAL",
    "CREATE VIEW IF NOT EXISTS otel_logs AS SELECT * EXCEPT (ArrivedAt, Slot, Position, Digest) FROM log_rows FINAL",
]

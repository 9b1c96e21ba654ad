-- The schema of release 0.1.0. A released migration never changes: add a new file.
{% from 'macros.sql' import engine, storage_settings, distributed with context %}

CREATE TABLE IF NOT EXISTS schema_versions{{ local }} {{ on_cluster }} (
    version UInt32,
    applied_at DateTime('UTC') DEFAULT now()
)
ENGINE = {{ engine('schema_versions', 'MergeTree') }}
PARTITION BY tuple()
ORDER BY (version)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('schema_versions', 'version') }}

-- `Slot` is the span's start in tens of seconds. The key keeps a time range, and within it a trace, together, and is
-- the same for a span that is sent again. Wide merges rewrite each row less often: at the default width, merges take a
-- third of the CPU under load.
CREATE TABLE IF NOT EXISTS span_rows{{ local }} {{ on_cluster }} (
    Timestamp DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    TraceId String CODEC(ZSTD(3)),
    SpanId String CODEC(ZSTD(3)),
    ParentSpanId String CODEC(ZSTD(3)),
    TraceState String CODEC(ZSTD(3)),
    SpanName LowCardinality(String) CODEC(ZSTD(3)),
    SpanKind LowCardinality(String) CODEC(ZSTD(3)),
    ServiceName LowCardinality(String) CODEC(ZSTD(3)),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    ScopeName String CODEC(ZSTD(3)),
    ScopeVersion String CODEC(ZSTD(3)),
    SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    Duration UInt64 CODEC(ZSTD(3)),
    StatusCode LowCardinality(String) CODEC(ZSTD(3)),
    StatusMessage String CODEC(ZSTD(3)),
    `Events.Timestamp` Array(DateTime64(9, 'UTC')) CODEC(ZSTD(3)),
    `Events.Name` Array(LowCardinality(String)) CODEC(ZSTD(3)),
    `Events.Attributes` Array(Map(LowCardinality(String), String)) CODEC(ZSTD(3)),
    `Links.TraceId` Array(String) CODEC(ZSTD(3)),
    `Links.SpanId` Array(String) CODEC(ZSTD(3)),
    `Links.TraceState` Array(String) CODEC(ZSTD(3)),
    `Links.Attributes` Array(Map(LowCardinality(String), String)) CODEC(ZSTD(3)),
    RemoteParent Bool CODEC(ZSTD(3)),
    ArrivedAt DateTime64(3, 'UTC') CODEC(ZSTD(3)),
    Slot UInt32 CODEC(ZSTD(3)),
    INDEX by_trace TraceId TYPE bloom_filter(0.001) GRANULARITY 4,
    INDEX by_time Timestamp TYPE minmax GRANULARITY 4,
    INDEX by_arrival ArrivedAt TYPE minmax GRANULARITY 4
)
ENGINE = {{ engine('span_rows', 'ReplacingMergeTree') }}
PARTITION BY toDate(ArrivedAt)
ORDER BY (Slot, TraceId, SpanId)
TTL toDateTime(ArrivedAt) + toIntervalDay(30)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1, {{ storage_settings(wide_merges=true) }};
{{ distributed('span_rows', 'TraceId') }}

CREATE TABLE IF NOT EXISTS log_rows{{ local }} {{ on_cluster }} (
    Timestamp DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    TraceId String CODEC(ZSTD(3)),
    SpanId String CODEC(ZSTD(3)),
    EventName LowCardinality(String) CODEC(ZSTD(3)),
    ServiceName LowCardinality(String) CODEC(ZSTD(3)),
    Body String CODEC(ZSTD(3)),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    ScopeName String CODEC(ZSTD(3)),
    LogAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    ArrivedAt DateTime64(3, 'UTC') CODEC(ZSTD(3)),
    Slot UInt32 CODEC(ZSTD(3)),
    Position UInt32 CODEC(ZSTD(3)),
    Digest UInt64 DEFAULT cityHash64(Timestamp, SpanId, EventName, Body, toString(LogAttributes)) CODEC(ZSTD(3)),
    INDEX by_trace TraceId TYPE bloom_filter(0.001) GRANULARITY 4,
    INDEX by_time Timestamp TYPE minmax GRANULARITY 4,
    INDEX by_arrival ArrivedAt TYPE minmax GRANULARITY 4
)
ENGINE = {{ engine('log_rows', 'ReplacingMergeTree') }}
PARTITION BY toDate(ArrivedAt)
ORDER BY (Slot, TraceId, Digest)
TTL toDateTime(ArrivedAt) + toIntervalDay(30)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('log_rows', 'TraceId') }}

-- A row for each trace in each insert: the scoring loop's queue, and the index from a trace id to its rows in every
-- other table. It has to outlast the runs. `InPlace` spans are in another program's table.
CREATE TABLE IF NOT EXISTS arrivals{{ local }} {{ on_cluster }} (
    TraceId String CODEC(ZSTD(3)),
    ArrivedAt DateTime64(3, 'UTC') CODEC(ZSTD(3)),
    HasRoot Bool CODEC(ZSTD(3)),
    Spans UInt32 CODEC(ZSTD(3)),
    Logs UInt32 CODEC(ZSTD(3)),
    Bytes UInt64 CODEC(ZSTD(3)),
    Slots Array(UInt32) CODEC(ZSTD(3)),
    InPlace Bool CODEC(ZSTD(3))
)
ENGINE = {{ engine('arrivals', 'MergeTree') }}
PARTITION BY toYYYYMM(ArrivedAt)
ORDER BY (TraceId)
TTL toDateTime(ArrivedAt) + toIntervalDay(407)
SETTINGS index_granularity = 256, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('arrivals', 'TraceId') }}

CREATE TABLE IF NOT EXISTS handovers{{ local }} {{ on_cluster }} (
    TraceId String,
    ArrivedAt DateTime64(3, 'UTC'),
    Route UInt64,
    Forced Bool
)
ENGINE = {{ engine('handovers', 'MergeTree') }}
PARTITION BY toDate(ArrivedAt)
ORDER BY (ArrivedAt)
TTL toDateTime(ArrivedAt) + toIntervalDay(30)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('handovers', 'TraceId') }}

-- On a cluster these two views read and write the Distributed tables, so they run on the node that takes the insert.
CREATE MATERIALIZED VIEW IF NOT EXISTS span_arrivals {{ on_cluster }} TO arrivals AS
    SELECT TraceId, ArrivedAt, max(ParentSpanId = '' OR RemoteParent) AS HasRoot, count() AS Spans,
        sum(byteSize(SpanAttributes, ResourceAttributes, `Events.Attributes`, `Links.Attributes`,
            StatusMessage)) AS Bytes, groupUniqArray(Slot) AS Slots
    FROM span_rows GROUP BY TraceId, ArrivedAt;

CREATE MATERIALIZED VIEW IF NOT EXISTS log_arrivals {{ on_cluster }} TO arrivals AS
    SELECT TraceId, ArrivedAt, count() AS Logs, sum(byteSize(Body, LogAttributes, ResourceAttributes)) AS Bytes,
        groupUniqArray(Slot) AS Slots
    FROM log_rows WHERE TraceId != '' AND EventName != 'gen_ai.evaluation.result' GROUP BY TraceId, ArrivedAt;

CREATE VIEW IF NOT EXISTS otel_traces {{ on_cluster }} AS
    SELECT * EXCEPT (RemoteParent, ArrivedAt, Slot) FROM span_rows FINAL;

CREATE VIEW IF NOT EXISTS otel_logs {{ on_cluster }} AS
    SELECT * EXCEPT (ArrivedAt, Slot, Position, Digest) FROM log_rows FINAL;

-- The engine decodes OTLP protobuf into this table, and the view below turns it into `span_rows`.
{% set scalar = 's Nullable(String), b Nullable(Bool), i Nullable(Int64), d Nullable(Float64)' %}
{% set pairs %}Array(Tuple(k String, v Tuple({{ scalar }}, a Tuple(v Array(Tuple({{ scalar }})))))){% endset %}
CREATE TABLE IF NOT EXISTS span_inbox {{ on_cluster }} (
    resources Array(Tuple(
        resource Tuple(attributes {{ pairs }}),
        scopes Array(Tuple(
            scope Tuple(name String, version String),
            spans Array(Tuple(
                trace String, id String, state String, parent String, name String, kind Int32, t0 UInt64, t1 UInt64,
                attributes {{ pairs }},
                events Array(Tuple(t UInt64, name String, attributes {{ pairs }})),
                links Array(Tuple(trace String, id String, state String, attributes {{ pairs }})),
                status Tuple(message String, code Int32), flags UInt32)))))),
    at Int64) ENGINE = Null;

-- Attribute values must be spelled as `attribute_text` spells them. There is a subquery for each level, because with
-- one ARRAY JOIN after another, older servers copy a scope into each of its spans.
{% macro nanoseconds(value) %}toInt64(least({{ value }}, 9223372036854775807)){% endmacro %}
{% macro attribute_map(pairs) -%}
    mapFromArrays({{ pairs }}.k, arrayMap(v -> assumeNotNull(coalesce(v.s, toString(v.i), toString(v.d), toString(v.b),
        if(empty(v.a.v), '', concat('[', arrayStringConcat(arrayMap(e -> coalesce(
            if(e.s IS NULL, NULL, toJSONString(e.s)), toString(e.i), toString(e.b), toJSONString(e.d), 'null'
        ), v.a.v), ','), ']')))), {{ pairs }}.v))
{%- endmacro %}
CREATE MATERIALIZED VIEW IF NOT EXISTS span_inbox_decode {{ on_cluster }} TO span_rows AS
    WITH {{ nanoseconds('s.t0') }} AS started
    SELECT fromUnixTimestamp64Nano(started, 'UTC') AS Timestamp,
        lower(hex(s.trace)) AS TraceId, lower(hex(s.id)) AS SpanId, lower(hex(s.parent)) AS ParentSpanId,
        s.state AS TraceState, s.name AS SpanName,
        transform(s.kind, [1, 2, 3, 4, 5], ['Internal', 'Server', 'Client', 'Producer', 'Consumer'], 'Unspecified')
            AS SpanKind,
        ResourceAttributes['service.name'] AS ServiceName, ResourceAttributes,
        ScopeName, ScopeVersion,
        {{ attribute_map('s.attributes') }} AS SpanAttributes,
        toUInt64(greatest({{ nanoseconds('s.t1') }} - started, 0)) AS Duration,
        transform(s.status.code, [1, 2], ['Ok', 'Error'], 'Unset') AS StatusCode, s.status.message AS StatusMessage,
        arrayMap(t -> fromUnixTimestamp64Nano({{ nanoseconds('t') }}, 'UTC'), s.events.t) AS `Events.Timestamp`,
        s.events.name AS `Events.Name`,
        arrayMap(x -> {{ attribute_map('x.attributes') }}, s.events) AS `Events.Attributes`,
        arrayMap(x -> lower(hex(x)), s.links.trace) AS `Links.TraceId`,
        arrayMap(x -> lower(hex(x)), s.links.id) AS `Links.SpanId`,
        s.links.state AS `Links.TraceState`,
        arrayMap(x -> {{ attribute_map('x.attributes') }}, s.links) AS `Links.Attributes`,
        bitAnd(s.flags, 768) = 768 AS RemoteParent,
        fromUnixTimestamp64Milli(at, 'UTC') AS ArrivedAt,
        toUInt32(intDiv(started, 10000000000)) AS Slot
    FROM (
        SELECT at, ResourceAttributes, c.scope.name AS ScopeName, c.scope.version AS ScopeVersion,
            arrayJoin(c.spans) AS s
        FROM (
            SELECT at, {{ attribute_map('r.resource.attributes') }} AS ResourceAttributes, arrayJoin(r.scopes) AS c
            FROM (SELECT at, arrayJoin(resources) AS r FROM span_inbox)
        )
    );

-- A trace has one row, which holds its steps and scores as arrays, under a key that never changes: its first arrival.
-- So a re-score replaces everything at once. A conversation's row in `task_rows` works the same way.
CREATE TABLE IF NOT EXISTS run_rows{{ local }} {{ on_cluster }} (
    first_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    revision UInt64 CODEC(Delta, ZSTD(1)),
    outcome LowCardinality(String) CODEC(ZSTD(3)),
    trace_id String CODEC(ZSTD(3)),
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    service LowCardinality(String) CODEC(ZSTD(3)),
    agent LowCardinality(String) CODEC(ZSTD(3)),
    version LowCardinality(String) CODEC(ZSTD(3)),
    environment LowCardinality(String) CODEC(ZSTD(3)),
    session_id String CODEC(ZSTD(3)),
    user String CODEC(ZSTD(3)),
    tenant String CODEC(ZSTD(3)),
    metadata Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    weight Float64 CODEC(ZSTD(3)),
    complete Bool CODEC(ZSTD(3)),
    ok Nullable(Bool) CODEC(ZSTD(3)),
    error Nullable(String) CODEC(ZSTD(3)),
    input Nullable(String) CODEC(ZSTD(3)),
    output Nullable(String) CODEC(ZSTD(3)),
    duration_ms Nullable(Float64) CODEC(ZSTD(3)),
    spans UInt32 CODEC(ZSTD(3)),
    llm_calls UInt32 CODEC(ZSTD(3)),
    tool_calls UInt32 CODEC(ZSTD(3)),
    failed_tool_calls UInt32 CODEC(ZSTD(3)),
    input_tokens Nullable(Int64) CODEC(ZSTD(3)),
    cached_input_tokens Nullable(Int64) CODEC(ZSTD(3)),
    output_tokens Nullable(Int64) CODEC(ZSTD(3)),
    path Array(LowCardinality(String)) CODEC(ZSTD(3)),
    retries UInt32 CODEC(ZSTD(3)),
    identical_retries UInt32 CODEC(ZSTD(3)),
    repeated_calls UInt32 CODEC(ZSTD(3)),
    loops UInt32 CODEC(ZSTD(3)),
    human_interventions UInt32 CODEC(ZSTD(3)),
    flags Array(LowCardinality(String)) CODEC(ZSTD(3)),
    cost_total Nullable(Float64) CODEC(ZSTD(3)),
    cost_input Nullable(Float64) CODEC(ZSTD(3)),
    cost_output Nullable(Float64) CODEC(ZSTD(3)),
    cost_ideal Nullable(Float64) CODEC(ZSTD(3)),
    cost_waste Nullable(Float64) CODEC(ZSTD(3)),
    cost_ratio Nullable(Float64) CODEC(ZSTD(3)),
    cost_retry Nullable(Float64) CODEC(ZSTD(3)),
    cost_failed_tool Nullable(Float64) CODEC(ZSTD(3)),
    cost_redundant Nullable(Float64) CODEC(ZSTD(3)),
    cost_carried Nullable(Float64) CODEC(ZSTD(3)),
    cost_source LowCardinality(Nullable(String)) CODEC(ZSTD(3)),
    cost_priced Float64 CODEC(ZSTD(3)),
    cost_unpriced_calls UInt32 CODEC(ZSTD(3)),
    cost_estimate Nullable(Float64) CODEC(ZSTD(3)),
    cost_unknown_reason Nullable(String) CODEC(ZSTD(3)),
    details String CODEC(ZSTD(3)),
    step_list Array(Tuple(
        turn UInt32,
        kind LowCardinality(String),
        span_id String,
        step_agent LowCardinality(String),
        tool LowCardinality(String),
        model LowCardinality(String),
        provider LowCardinality(String),
        arguments Nullable(String),
        ok Nullable(Bool),
        error Nullable(String),
        offset_ms Nullable(Float32),
        duration_ms Nullable(Float32),
        input_tokens Nullable(Int64),
        cached_input_tokens Nullable(Int64),
        output_tokens Nullable(Int64),
        cost Nullable(Float64),
        waste Nullable(Float64),
        waste_kind LowCardinality(String),
        retry Bool,
        repeated Bool,
        redundant Bool,
        loop Bool
    )) CODEC(ZSTD(3)),
    score_list Array(Tuple(
        name LowCardinality(String),
        scorer_version LowCardinality(String),
        value Nullable(Float64),
        passed Nullable(Bool),
        reason Nullable(String),
        status LowCardinality(String),
        source LowCardinality(String)
    )) CODEC(ZSTD(3)),
    INDEX by_start started_at TYPE minmax GRANULARITY 1,
    last_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = {{ engine('run_rows', 'ReplacingMergeTree', 'revision') }}
PARTITION BY toDate(first_arrived_at)
ORDER BY (first_arrived_at, trace_id)
TTL toDateTime(first_arrived_at) + toIntervalDay(400)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('run_rows', 'trace_id') }}

CREATE TABLE IF NOT EXISTS task_rows{{ local }} {{ on_cluster }} (
    first_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    revision UInt64 CODEC(Delta, ZSTD(1)),
    outcome LowCardinality(String) CODEC(ZSTD(3)),
    trace_id String CODEC(ZSTD(3)),
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    service LowCardinality(String) CODEC(ZSTD(3)),
    agent LowCardinality(String) CODEC(ZSTD(3)),
    version LowCardinality(String) CODEC(ZSTD(3)),
    environment LowCardinality(String) CODEC(ZSTD(3)),
    session_id String CODEC(ZSTD(3)),
    user String CODEC(ZSTD(3)),
    tenant String CODEC(ZSTD(3)),
    metadata Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    weight Float64 CODEC(ZSTD(3)),
    complete Bool CODEC(ZSTD(3)),
    ok Nullable(Bool) CODEC(ZSTD(3)),
    error Nullable(String) CODEC(ZSTD(3)),
    input Nullable(String) CODEC(ZSTD(3)),
    output Nullable(String) CODEC(ZSTD(3)),
    duration_ms Nullable(Float64) CODEC(ZSTD(3)),
    spans UInt32 CODEC(ZSTD(3)),
    llm_calls UInt32 CODEC(ZSTD(3)),
    tool_calls UInt32 CODEC(ZSTD(3)),
    failed_tool_calls UInt32 CODEC(ZSTD(3)),
    input_tokens Nullable(Int64) CODEC(ZSTD(3)),
    cached_input_tokens Nullable(Int64) CODEC(ZSTD(3)),
    output_tokens Nullable(Int64) CODEC(ZSTD(3)),
    path Array(LowCardinality(String)) CODEC(ZSTD(3)),
    retries UInt32 CODEC(ZSTD(3)),
    identical_retries UInt32 CODEC(ZSTD(3)),
    repeated_calls UInt32 CODEC(ZSTD(3)),
    loops UInt32 CODEC(ZSTD(3)),
    human_interventions UInt32 CODEC(ZSTD(3)),
    flags Array(LowCardinality(String)) CODEC(ZSTD(3)),
    cost_total Nullable(Float64) CODEC(ZSTD(3)),
    cost_input Nullable(Float64) CODEC(ZSTD(3)),
    cost_output Nullable(Float64) CODEC(ZSTD(3)),
    cost_ideal Nullable(Float64) CODEC(ZSTD(3)),
    cost_waste Nullable(Float64) CODEC(ZSTD(3)),
    cost_ratio Nullable(Float64) CODEC(ZSTD(3)),
    cost_retry Nullable(Float64) CODEC(ZSTD(3)),
    cost_failed_tool Nullable(Float64) CODEC(ZSTD(3)),
    cost_redundant Nullable(Float64) CODEC(ZSTD(3)),
    cost_carried Nullable(Float64) CODEC(ZSTD(3)),
    cost_source LowCardinality(Nullable(String)) CODEC(ZSTD(3)),
    cost_priced Float64 CODEC(ZSTD(3)),
    cost_unpriced_calls UInt32 CODEC(ZSTD(3)),
    cost_estimate Nullable(Float64) CODEC(ZSTD(3)),
    cost_unknown_reason Nullable(String) CODEC(ZSTD(3)),
    details String CODEC(ZSTD(3)),
    step_list Array(Tuple(
        turn UInt32,
        kind LowCardinality(String),
        span_id String,
        step_agent LowCardinality(String),
        tool LowCardinality(String),
        model LowCardinality(String),
        provider LowCardinality(String),
        arguments Nullable(String),
        ok Nullable(Bool),
        error Nullable(String),
        offset_ms Nullable(Float32),
        duration_ms Nullable(Float32),
        input_tokens Nullable(Int64),
        cached_input_tokens Nullable(Int64),
        output_tokens Nullable(Int64),
        cost Nullable(Float64),
        waste Nullable(Float64),
        waste_kind LowCardinality(String),
        retry Bool,
        repeated Bool,
        redundant Bool,
        loop Bool
    )) CODEC(ZSTD(3)),
    score_list Array(Tuple(
        name LowCardinality(String),
        scorer_version LowCardinality(String),
        value Nullable(Float64),
        passed Nullable(Bool),
        reason Nullable(String),
        status LowCardinality(String),
        source LowCardinality(String)
    )) CODEC(ZSTD(3)),
    INDEX by_start started_at TYPE minmax GRANULARITY 1,
    part UInt32 CODEC(ZSTD(3)),
    trace_ids Array(String) CODEC(ZSTD(3)),
    INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = {{ engine('task_rows', 'ReplacingMergeTree', 'revision') }}
PARTITION BY toDate(first_arrived_at)
ORDER BY (first_arrived_at, service, session_id, part)
TTL toDateTime(first_arrived_at) + toIntervalDay(407)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('task_rows', 'session_id') }}

-- Which traces share a model call or a session. Rows are only ever added.
CREATE TABLE IF NOT EXISTS trace_links{{ local }} {{ on_cluster }} (
    kind Enum8('call' = 1, 'lone_call' = 2, 'task' = 3, 'sampled_turn' = 4, 'kept_turn' = 5, 'lone_reply' = 6) CODEC(ZSTD(3)),
    key UInt64 CODEC(Delta, ZSTD(1)),
    trace_id String CODEC(ZSTD(3)),
    first_arrived_at DateTime64(3, 'UTC') CODEC(ZSTD(3)),
    task_at Int64 CODEC(ZSTD(3))
)
ENGINE = {{ engine('trace_links', 'ReplacingMergeTree') }}
PARTITION BY toYYYYMM(first_arrived_at)
ORDER BY (kind, key, trace_id)
TTL toDateTime(first_arrived_at) + toIntervalDay(414)
SETTINGS index_granularity = 256, ttl_only_drop_parts = 1, {{ storage_settings() }};
{{ distributed('trace_links', 'key') }}

CREATE TABLE IF NOT EXISTS verdict_rows{{ local }} {{ on_cluster }} (
    trace_id String CODEC(ZSTD(3)),
    name String CODEC(ZSTD(3)),
    response_id String CODEC(ZSTD(3)),
    value Nullable(Float64) CODEC(ZSTD(3)),
    passed Nullable(Bool) CODEC(ZSTD(3)),
    label Nullable(String) CODEC(ZSTD(3)),
    reason Nullable(String) CODEC(ZSTD(3)),
    status LowCardinality(String) CODEC(ZSTD(3)),
    source LowCardinality(String) CODEC(ZSTD(3)),
    given_at DateTime64(9, 'UTC') CODEC(ZSTD(3)),
    arrived_at DateTime64(3, 'UTC') CODEC(ZSTD(3))
)
ENGINE = {{ engine('verdict_rows', 'ReplacingMergeTree', 'given_at') }}
PARTITION BY tuple()
ORDER BY (trace_id, name, response_id)
TTL toDateTime(arrived_at) + toIntervalDay(400)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('verdict_rows', 'trace_id') }}

CREATE TABLE IF NOT EXISTS eval_rows{{ local }} {{ on_cluster }} (
    id String CODEC(ZSTD(3)),
    time DateTime64(3, 'UTC') CODEC(ZSTD(3)),
    suite String CODEC(ZSTD(3)),
    service String CODEC(ZSTD(3)),
    agent String CODEC(ZSTD(3)),
    version String CODEC(ZSTD(3)),
    commit String CODEC(ZSTD(3)),
    branch String CODEC(ZSTD(3)),
    passed Nullable(Bool) CODEC(ZSTD(3)),
    runs Nullable(UInt32) CODEC(ZSTD(3)),
    accuracy Nullable(Float64) CODEC(ZSTD(3)),
    reliability Nullable(Float64) CODEC(ZSTD(3)),
    path_consistency Nullable(Float64) CODEC(ZSTD(3)),
    cost_per_task Nullable(Float64) CODEC(ZSTD(3)),
    cost_ratio Nullable(Float64) CODEC(ZSTD(3)),
    scenario_success_rate Nullable(Float64) CODEC(ZSTD(3)),
    human_interventions_per_scenario Nullable(Float64) CODEC(ZSTD(3)),
    metrics Map(String, Float64) CODEC(ZSTD(3)),
    report String CODEC(ZSTD(3))
)
ENGINE = {{ engine('eval_rows', 'ReplacingMergeTree') }}
PARTITION BY tuple()
ORDER BY (id)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('eval_rows', 'id') }}

CREATE TABLE IF NOT EXISTS state{{ local }} {{ on_cluster }} (
    key String,
    value String,
    revision UInt64
)
ENGINE = {{ engine('state', 'ReplacingMergeTree', 'revision') }}
PARTITION BY tuple()
ORDER BY (key)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('state', 'key') }}

CREATE VIEW IF NOT EXISTS runs {{ on_cluster }} AS
    SELECT * EXCEPT (revision, outcome, details, step_list, score_list, first_arrived_at, last_arrived_at) FROM run_rows
        FINAL WHERE outcome = 'run';

CREATE VIEW IF NOT EXISTS tasks {{ on_cluster }} AS
    SELECT trace_id AS task_id, * EXCEPT (revision, outcome, details, step_list, score_list, first_arrived_at,
        last_arrived_at), [trace_id] AS trace_ids, toUInt64(1) AS turns
    FROM run_rows FINAL WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT if(part = 0, session_id, concat(session_id, '#', toString(part + 1))) AS task_id, * EXCEPT (revision,
        outcome, details, step_list, score_list, first_arrived_at, part), length(trace_ids) AS turns FROM task_rows
        FINAL WHERE outcome = 'run';

CREATE VIEW IF NOT EXISTS steps {{ on_cluster }} AS
    SELECT trace_id, position, started_at, service, agent, version, environment, session_id, user, tenant, metadata,
        weight, path, flags, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent, s.tool AS tool,
        s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok, s.error AS error,
        s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
        s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost,
        s.waste AS waste, s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated,
        s.redundant AS redundant, s.loop AS loop FROM run_rows FINAL ARRAY JOIN step_list AS s,
        arrayEnumerate(step_list) AS position WHERE outcome = 'run';

CREATE VIEW IF NOT EXISTS task_steps {{ on_cluster }} AS
    SELECT trace_id AS task_id, trace_id, position, started_at, service, agent, version, environment, session_id, user,
        tenant, metadata, weight, path, flags, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent,
        s.tool AS tool, s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok,
        s.error AS error, s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
        s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost,
        s.waste AS waste, s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated,
        s.redundant AS redundant, s.loop AS loop FROM run_rows FINAL ARRAY JOIN step_list AS s,
        arrayEnumerate(step_list) AS position WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT if(part = 0, session_id, concat(session_id, '#', toString(part + 1))) AS task_id, trace_ids[s.turn +
        1] AS trace_id, position, started_at, service, agent, version, environment, session_id, user, tenant, metadata,
        weight, path, flags, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent, s.tool AS tool,
        s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok, s.error AS error,
        s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
        s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost,
        s.waste AS waste, s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated,
        s.redundant AS redundant, s.loop AS loop
    FROM task_rows FINAL ARRAY JOIN step_list AS s, arrayEnumerate(step_list) AS position WHERE outcome = 'run';

CREATE VIEW IF NOT EXISTS scores {{ on_cluster }} AS
    SELECT 'run' AS level, trace_id, started_at, service, agent, version, environment, session_id, user, tenant,
        metadata, weight, path, flags, s.name AS name, s.scorer_version AS scorer_version, s.value AS value,
        s.passed AS passed, s.reason AS reason, s.status AS status, s.source AS source,
        CAST(NULL AS Nullable(String)) AS label, fromUnixTimestamp64Milli(toInt64(intDiv(revision, 1000000)),
        'UTC') AS scored_at FROM run_rows FINAL ARRAY JOIN score_list AS s WHERE outcome = 'run'
    UNION ALL
    SELECT 'task' AS level, trace_id, started_at, service, agent, version, environment, session_id, user, tenant,
        metadata, weight, path, flags, s.name AS name, s.scorer_version AS scorer_version, s.value AS value,
        s.passed AS passed, s.reason AS reason, s.status AS status, s.source AS source,
        CAST(NULL AS Nullable(String)) AS label, fromUnixTimestamp64Milli(toInt64(intDiv(revision, 1000000)),
        'UTC') AS scored_at FROM task_rows FINAL ARRAY JOIN score_list AS s WHERE outcome = 'run'
    UNION ALL
    SELECT 'run' AS level, trace_id, if(found, run_started_at, toDateTime64(arrived_at, 6, 'UTC')) AS started_at,
        service, agent, version, environment, session_id, user, tenant, metadata,
        if(found, run_weight, 1) AS weight, path, flags,
        name, '' AS scorer_version, value, passed, reason, status, source, label, arrived_at AS scored_at
    FROM (SELECT * FROM verdict_rows FINAL WHERE trace_id != '') AS verdicts
    LEFT JOIN (
        SELECT trace_id, 1 AS found, started_at AS run_started_at, weight AS run_weight,
            service, agent, version, environment, session_id, user, tenant, metadata, path, flags
        FROM run_rows FINAL WHERE outcome = 'run'
            AND trace_id {{ 'GLOBAL' if cluster }} IN (SELECT trace_id FROM verdict_rows)
    ) AS judged USING trace_id;

CREATE VIEW IF NOT EXISTS evals {{ on_cluster }} AS
    SELECT * FROM eval_rows FINAL;

CREATE VIEW IF NOT EXISTS skipped_traces {{ on_cluster }} AS
    SELECT trace_id, first_arrived_at AS arrived_at, service, outcome, error AS reason, spans
    FROM run_rows FINAL WHERE outcome != 'run';

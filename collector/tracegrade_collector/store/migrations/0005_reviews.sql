-- Reviews, and the random draws of tasks that they answer. In all three tables `trace_id` is a task's first trace.
{% from 'macros.sql' import engine, storage_settings, distributed with context %}

-- Rows are only ever added. A reviewer's latest row counts, and one that is `withdrawn` takes the earlier ones back.
CREATE TABLE IF NOT EXISTS review_rows{{ local }} {{ on_cluster }} (
    trace_id String CODEC(ZSTD(3)),
    reviewer String CODEC(ZSTD(3)),
    reviewed_at DateTime64(9, 'UTC') CODEC(ZSTD(3)),
    passed Nullable(Bool) CODEC(ZSTD(3)),
    note String CODEC(ZSTD(3)),
    queue String CODEC(ZSTD(3)),
    withdrawn Bool CODEC(ZSTD(3)),
    trace_ids Array(String) CODEC(ZSTD(3)),
    service LowCardinality(String) CODEC(ZSTD(3)),
    tenant String CODEC(ZSTD(3))
)
ENGINE = {{ engine('review_rows', 'ReplacingMergeTree') }}
PARTITION BY tuple()
ORDER BY (trace_id, reviewer, reviewed_at)
TTL toDateTime(reviewed_at) + toIntervalDay(400)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('review_rows', 'trace_id') }}

-- Every task that a queue could have drawn. Filters, flags and weights change later, so the draw's own are kept.
CREATE TABLE IF NOT EXISTS queue_frames{{ local }} {{ on_cluster }} (
    queue LowCardinality(String) CODEC(ZSTD(3)),
    trace_id String CODEC(ZSTD(3)),
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    size Float64 CODEC(ZSTD(3)),
    drawn_at DateTime64(3, 'UTC') CODEC(ZSTD(3))
)
ENGINE = {{ engine('queue_frames', 'ReplacingMergeTree') }}
PARTITION BY toYYYYMM(drawn_at)
ORDER BY (queue, started_at, trace_id)
TTL toDateTime(drawn_at) + toIntervalDay(400)
SETTINGS index_granularity = 8192, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('queue_frames', 'trace_id') }}

-- The tasks that it drew. `size` above and `draw_time` here are as `statistics/sampling.py` defines them.
CREATE TABLE IF NOT EXISTS queue_items{{ local }} {{ on_cluster }} (
    queue String CODEC(ZSTD(3)),
    position UInt32 CODEC(ZSTD(3)),
    trace_id String CODEC(ZSTD(3)),
    draw_time Float64 CODEC(ZSTD(3)),
    service LowCardinality(String) CODEC(ZSTD(3)),
    tenant String CODEC(ZSTD(3)),
    drawn_at DateTime64(3, 'UTC') CODEC(ZSTD(3))
)
ENGINE = {{ engine('queue_items', 'ReplacingMergeTree') }}
PARTITION BY tuple()
ORDER BY (queue, position)
TTL toDateTime(drawn_at) + toIntervalDay(400)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('queue_items', 'trace_id') }}

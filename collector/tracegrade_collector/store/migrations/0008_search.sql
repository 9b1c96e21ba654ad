-- The words of each run, for search. They expire with its spans. A run that has no row here is searched by its previews.
-- The index is one that every supported server has, and it finds parts of words too. A granule is kept to about as
-- much text as its filter can tell apart.
{% from 'macros.sql' import engine, storage_settings, distributed with context %}
CREATE TABLE IF NOT EXISTS search_rows{{ local }} {{ on_cluster }} (
    first_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    trace_id String CODEC(ZSTD(1)),
    started_at DateTime('UTC') CODEC(Delta, ZSTD(1)),
    service LowCardinality(String) CODEC(ZSTD(3)),
    tenant String CODEC(ZSTD(3)),
    is_cut Bool CODEC(ZSTD(1)),
    text String CODEC(ZSTD(3)),
    INDEX by_start started_at TYPE minmax GRANULARITY 1,
    INDEX by_text text TYPE ngrambf_v1(4, 16384, 1, 0) GRANULARITY 1
)
ENGINE = {{ engine('search_rows', 'ReplacingMergeTree') }}
PARTITION BY toDate(first_arrived_at)
ORDER BY (first_arrived_at, trace_id)
TTL toDateTime(first_arrived_at) + toIntervalDay(30)
SETTINGS index_granularity = 1024, index_granularity_bytes = 262144, ttl_only_drop_parts = 1,
    {{ storage_settings(wide_merges=true) }};
{{ distributed('search_rows', 'trace_id') }}

-- What providers bill beside the tokens of model calls: embeddings, hosted tools, and requests that were not read.
-- Rows from before this migration left those out, so their two costs are NULL and not zero.
{% from 'macros.sql' import alter_columns with context %}
{% for table in ('run_rows', 'task_rows') %}
{{ alter_columns(table, '
    ADD COLUMN IF NOT EXISTS cost_embeddings Nullable(Float64) CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS cost_hosted_tools Nullable(Float64) CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS side_calls UInt32 CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS side_list Array(Tuple(
        kind LowCardinality(String),
        model LowCardinality(String),
        provider LowCardinality(String),
        calls UInt32,
        input_tokens Nullable(Int64),
        cost Nullable(Float64)
    )) CODEC(ZSTD(3))') }}
{% endfor %}

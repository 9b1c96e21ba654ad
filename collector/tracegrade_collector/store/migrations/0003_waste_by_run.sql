-- Waste belongs to the run that paid for it, but some of it shows only when the whole conversation is graded. So
-- grading a conversation writes each turn's part back to that turn's row, and no sum over a period needs a join.
-- `cross_turn_retries` is NULL in rows from before this migration. `old_waste.py` fills in those that have waste.
{% from 'macros.sql' import alter_columns with context %}
{{ alter_columns('run_rows', '
    ADD COLUMN IF NOT EXISTS waste_list Array(Tuple(
        kind LowCardinality(String),
        model LowCardinality(String),
        provider LowCardinality(String),
        tool LowCardinality(String),
        cause Nullable(String),
        amount Float64,
        calls UInt32,
        loop Bool
    )) CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS cross_turn_retries Nullable(Int32) CODEC(ZSTD(3))') }}

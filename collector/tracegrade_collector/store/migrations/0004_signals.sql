-- A turn's row has the signals that its conversation showed in that turn. Rows from before this migration were not
-- checked for any, which is not the same as having none.
{% from 'macros.sql' import alter_columns with context %}
{% for table in ('run_rows', 'task_rows') %}
{{ alter_columns(table, "
    ADD COLUMN IF NOT EXISTS signals Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS unchecked_signals Array(LowCardinality(String)) DEFAULT ['unrecovered_failure',
        'unreported_failure', 'ungrounded_id', 'duplicate_write', 'user_repeated', 'gave_up', 'cut_off'],
    ADD COLUMN IF NOT EXISTS signal_list Array(Tuple(
        name LowCardinality(String),
        trace_id String,
        span_id Nullable(String),
        evidence String
    )) CODEC(ZSTD(3))") }}
{% endfor %}

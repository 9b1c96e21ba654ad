-- The runs that a report's page opens, and what keeps an eval out of the trend. Earlier reports did not say whether
-- they covered the whole suite and a clean commit, so they stay in it unless they stopped early.
{% from 'macros.sql' import alter_columns with context %}
{{ alter_columns('eval_rows', "
    ADD COLUMN IF NOT EXISTS partial Bool DEFAULT JSONExtractBool(report, 'partial'),
    ADD COLUMN IF NOT EXISTS narrowed Bool,
    ADD COLUMN IF NOT EXISTS uncommitted Bool,
    ADD COLUMN IF NOT EXISTS shown_runs String CODEC(ZSTD(3))") }}

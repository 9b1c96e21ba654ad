-- Named tokens and the audit log. Rows are only ever added to both, so a restore cannot take a revocation back.
{% from 'macros.sql' import engine, storage_settings, distributed, alter_columns with context %}

-- Times are Unix seconds, and 0 is never. A revocation is the token's row once more, with `revoked_at`.
CREATE TABLE IF NOT EXISTS access_tokens{{ local }} {{ on_cluster }} (
    digest String,
    login_digest String,
    name String,
    role String,
    tenant String,
    service String,
    created_by String,
    created_at Int64,
    expires_at Int64,
    revoked_at Int64
)
ENGINE = {{ engine('access_tokens', 'ReplacingMergeTree') }}
PARTITION BY tuple()
ORDER BY (digest, revoked_at)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('access_tokens', 'digest') }}

-- `tenant` and `service` are what the actor's token is narrowed to.
CREATE TABLE IF NOT EXISTS audit_log{{ local }} {{ on_cluster }} (
    time DateTime64(9, 'UTC'),
    actor String,
    action String,
    detail String,
    address String,
    tenant String,
    service String
)
ENGINE = {{ engine('audit_log', 'ReplacingMergeTree') }}
PARTITION BY tuple()
ORDER BY (time, actor, action)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 0, {{ storage_settings() }};
{{ distributed('audit_log', 'actor') }}

-- A run that holds another tenant's or service's work is hidden from tokens that are narrowed to its own.
{% for table in ('run_rows', 'task_rows') %}
{{ alter_columns(table, '
    ADD COLUMN IF NOT EXISTS several_tenants Bool CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS several_services Bool CODEC(ZSTD(3))') }}
{% endfor %}

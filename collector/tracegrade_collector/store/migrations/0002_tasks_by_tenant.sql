-- Where several tenants use one session id, each has a task of its own, and `split_tenant` tells their rows apart.
-- It is empty for every other conversation, so those keep their key and their `task_id`.
ALTER TABLE task_rows{{ local }} {{ on_cluster }}
    ADD COLUMN IF NOT EXISTS split_tenant String,
    MODIFY ORDER BY (first_arrived_at, service, session_id, part, split_tenant);
{% if cluster %}
ALTER TABLE task_rows {{ on_cluster }} ADD COLUMN IF NOT EXISTS split_tenant String;
{% endif %}

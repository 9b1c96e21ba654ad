-- Where several tenants use one session id, each has a task of its own, and `split_tenant` tells their rows apart.
-- It is empty for every other conversation, so those keep their key and their `task_id`.
ALTER TABLE task_rows{{ local }} {{ on_cluster }}
    ADD COLUMN IF NOT EXISTS split_tenant String,
    MODIFY ORDER BY (first_arrived_at, service, session_id, part, split_tenant);
{% if cluster %}
ALTER TABLE task_rows {{ on_cluster }} ADD COLUMN IF NOT EXISTS split_tenant String;
{% endif %}

CREATE OR REPLACE VIEW tasks {{ on_cluster }} AS
    SELECT trace_id AS task_id, * EXCEPT (revision, outcome, details, step_list, score_list, first_arrived_at,
        last_arrived_at), [trace_id] AS trace_ids, toUInt64(1) AS turns
    FROM run_rows FINAL WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT concat(session_id, if(split_tenant = '', '', concat('@', split_tenant)),
        if(part = 0, '', concat('#', toString(part + 1)))) AS task_id, * EXCEPT (revision,
        outcome, details, step_list, score_list, first_arrived_at, part, split_tenant),
        length(trace_ids) AS turns
    FROM task_rows FINAL WHERE outcome = 'run';

CREATE OR REPLACE VIEW task_steps {{ on_cluster }} AS
    SELECT trace_id AS task_id, trace_id, position, started_at, service, agent, version, environment, session_id, user,
        tenant, metadata, weight, path, flags, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent,
        s.tool AS tool, s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok,
        s.error AS error, s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
        s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost,
        s.waste AS waste, s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated,
        s.redundant AS redundant, s.loop AS loop FROM run_rows FINAL ARRAY JOIN step_list AS s,
        arrayEnumerate(step_list) AS position WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT concat(session_id, if(split_tenant = '', '', concat('@', split_tenant)),
        if(part = 0, '', concat('#', toString(part + 1)))) AS task_id,
        trace_ids[s.turn + 1] AS trace_id, position,
        started_at, service, agent, version, environment, session_id, user, tenant, metadata,
        weight, path, flags, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent, s.tool AS tool,
        s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok, s.error AS error,
        s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
        s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost,
        s.waste AS waste, s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated,
        s.redundant AS redundant, s.loop AS loop
    FROM task_rows FINAL ARRAY JOIN step_list AS s, arrayEnumerate(step_list) AS position WHERE outcome = 'run';

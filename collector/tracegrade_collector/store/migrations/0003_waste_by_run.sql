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

CREATE OR REPLACE VIEW tasks {{ on_cluster }} AS
    SELECT trace_id AS task_id, * EXCEPT (revision, outcome, details, step_list, score_list, first_arrived_at,
        last_arrived_at, waste_list, cross_turn_retries), [trace_id] AS trace_ids, toUInt64(1) AS turns
    FROM run_rows FINAL WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT concat(session_id, if(split_tenant = '', '', concat('@', split_tenant)),
        if(part = 0, '', concat('#', toString(part + 1)))) AS task_id, * EXCEPT (revision,
        outcome, details, step_list, score_list, first_arrived_at, part, split_tenant),
        length(trace_ids) AS turns
    FROM task_rows FINAL WHERE outcome = 'run';

CREATE OR REPLACE VIEW runs {{ on_cluster }} AS
    SELECT * EXCEPT (revision, outcome, details, step_list, score_list, first_arrived_at, last_arrived_at, waste_list,
            cross_turn_retries),
        if(cost_total IS NULL AND cost_priced = 0, NULL, arraySum(waste_list.amount)) AS waste_in_task,
        retries + ifNull(cross_turn_retries, 0) AS retries_in_task
    FROM run_rows FINAL WHERE outcome = 'run';

-- `cost` and `waste` each add up to the run's own, whatever the rows are grouped by.
{% set run %}trace_id, started_at, service, agent, version, environment, session_id, user, tenant, metadata, weight,
        path, flags, ok, error, input, output{% endset %}
CREATE OR REPLACE VIEW charges {{ on_cluster }} AS
    SELECT {{ run }}, toString(s.kind) AS kind, toString(s.model) AS model, toString(s.provider) AS provider,
        toString(s.tool) AS tool, ifNull(NOT s.ok, false) AS failed, s.error AS cause,
        s.input_tokens AS input_tokens, s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens,
        s.cost IS NULL OR (s.kind = 'tool' AND s.model = '' AND s.cost = 0) AS unpriced,
        if(s.kind = 'model', s.cost, NULL) AS cost, if(s.kind = 'tool', s.cost, NULL) AS request_cost,
        if(s.cost IS NULL, NULL, toFloat64(0)) AS waste, '' AS waste_kind, toUInt32(0) AS wasted_calls, false AS loop
    FROM run_rows FINAL ARRAY JOIN step_list AS s WHERE outcome = 'run'
    UNION ALL
    SELECT {{ run }}, 'waste', toString(w.model), toString(w.provider), toString(w.tool), false, w.cause,
        NULL, NULL, NULL, false, NULL, NULL, nullIf(w.amount, 0), toString(w.kind), w.calls, w.loop
    FROM run_rows FINAL ARRAY JOIN waste_list AS w WHERE outcome = 'run'
    UNION ALL
    WITH cost_priced - arraySum((kind, cost) -> if(kind = 'model', ifNull(cost, 0), 0), step_list.kind, step_list.cost)
        AS rest
    SELECT {{ run }}, 'other', '', '', '', false, NULL, NULL, NULL, NULL, false, rest, NULL, toFloat64(0), '', 0, false
    FROM run_rows FINAL WHERE outcome = 'run' AND rest > cost_priced * 1e-9;

-- The views over results, as they are today. They hold no data, so they are replaced after any migration has run.
-- A released column keeps its place: new ones go last.
{% set described %}started_at, service, agent, version, environment, session_id, user, tenant, metadata, weight, path,
    flags{% endset %}
{% set internal %}revision, outcome, details, step_list, score_list, signal_list, side_list, first_arrived_at,
    several_tenants, several_services{% endset %}
{% set internal_to_runs %}last_arrived_at, waste_list, cross_turn_retries{% endset %}
-- The columns that both `run_rows` and `task_rows` have gained since the first release.
{% set added %}signals, unchecked_signals, cost_embeddings, cost_hosted_tools, side_calls{% endset %}

CREATE OR REPLACE VIEW runs {{ on_cluster }} AS
    SELECT * EXCEPT ({{ internal }}, {{ internal_to_runs }}, {{ added }}),
        if(cost_total IS NULL AND cost_priced = 0, NULL, arraySum(waste_list.amount)) AS waste_in_task,
        retries + ifNull(cross_turn_retries, 0) AS retries_in_task, {{ added }}
    FROM run_rows FINAL WHERE outcome = 'run';

CREATE OR REPLACE VIEW tasks {{ on_cluster }} AS
    SELECT trace_id AS task_id, * EXCEPT ({{ internal }}, {{ internal_to_runs }}, {{ added }}),
        [trace_id] AS trace_ids, toUInt64(1) AS turns, {{ added }}
    FROM run_rows FINAL WHERE outcome = 'run' AND session_id = ''
    UNION ALL
    SELECT concat(session_id, if(split_tenant = '', '', concat('@', split_tenant)),
        if(part = 0, '', concat('#', toString(part + 1)))) AS task_id,
        * EXCEPT ({{ internal }}, part, split_tenant, {{ added }}), length(trace_ids) AS turns, {{ added }}
    FROM task_rows FINAL WHERE outcome = 'run';

{% set step %}position, {{ described }}, s.kind AS kind, s.span_id AS span_id, s.step_agent AS step_agent,
    s.tool AS tool, s.model AS model, s.provider AS provider, s.arguments AS arguments, s.ok AS ok, s.error AS error,
    s.offset_ms AS offset_ms, s.duration_ms AS duration_ms, s.input_tokens AS input_tokens,
    s.cached_input_tokens AS cached_input_tokens, s.output_tokens AS output_tokens, s.cost AS cost, s.waste AS waste,
    s.waste_kind AS waste_kind, s.retry AS retry, s.repeated AS repeated, s.redundant AS redundant, s.loop AS loop,
    signals{% endset %}
{% set each_step %}FINAL ARRAY JOIN step_list AS s, arrayEnumerate(step_list) AS position WHERE outcome = 'run'{% endset %}
CREATE OR REPLACE VIEW steps {{ on_cluster }} AS
    SELECT trace_id, {{ step }} FROM run_rows {{ each_step }};

CREATE OR REPLACE VIEW task_steps {{ on_cluster }} AS
    SELECT trace_id AS task_id, trace_id, {{ step }} FROM run_rows {{ each_step }} AND session_id = ''
    UNION ALL
    SELECT concat(session_id, if(split_tenant = '', '', concat('@', split_tenant)),
        if(part = 0, '', concat('#', toString(part + 1)))) AS task_id, trace_ids[s.turn + 1] AS trace_id, {{ step }}
    FROM task_rows {{ each_step }};

{% set score %}trace_id, {{ described }}, s.name AS name, s.scorer_version AS scorer_version, s.value AS value,
    s.passed AS passed, s.reason AS reason, s.status AS status, s.source AS source,
    CAST(NULL AS Nullable(String)) AS label,
    fromUnixTimestamp64Milli(toInt64(intDiv(revision, 1000000)), 'UTC') AS scored_at, signals{% endset %}
CREATE OR REPLACE VIEW scores {{ on_cluster }} AS
    SELECT 'run' AS level, {{ score }} FROM run_rows FINAL ARRAY JOIN score_list AS s WHERE outcome = 'run'
    UNION ALL
    SELECT 'task' AS level, {{ score }} FROM task_rows FINAL ARRAY JOIN score_list AS s WHERE outcome = 'run'
    UNION ALL
    SELECT 'run' AS level, trace_id, if(found, run_started_at, toDateTime64(arrived_at, 6, 'UTC')) AS started_at,
        service, agent, version, environment, session_id, user, tenant, metadata,
        if(found, run_weight, 1) AS weight, path, flags,
        name, '' AS scorer_version, value, passed, reason, status, source, label, arrived_at AS scored_at, signals
    FROM (SELECT * FROM verdict_rows FINAL WHERE trace_id != '') AS verdicts
    LEFT JOIN (
        SELECT trace_id, 1 AS found, started_at AS run_started_at, weight AS run_weight,
            service, agent, version, environment, session_id, user, tenant, metadata, path, flags, signals
        FROM run_rows FINAL WHERE outcome = 'run'
            AND trace_id {{ 'GLOBAL' if cluster }} IN (SELECT trace_id FROM verdict_rows)
    ) AS judged USING trace_id;

-- Each signal once, under the run in which it showed.
CREATE OR REPLACE VIEW signal_evidence {{ on_cluster }} AS
    SELECT trace_id, {{ described }}, signals, ok, error, input, output,
        toString(s.name) AS name, s.span_id AS span_id, s.evidence AS evidence
    FROM run_rows FINAL ARRAY JOIN signal_list AS s WHERE outcome = 'run';

-- `cost` and `waste` each add up to the run's own, whatever the rows are grouped by.
{% set run %}trace_id, {{ described }}, signals, ok, error, input, output{% endset %}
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
    SELECT {{ run }}, toString(x.kind), toString(x.model), toString(x.provider), '', false, NULL, x.input_tokens, NULL,
        NULL, x.cost IS NULL, x.cost / x.calls, NULL, if(x.cost IS NULL, NULL, toFloat64(0)), '', 0, false
    FROM run_rows FINAL ARRAY JOIN arrayFlatten(arrayMap(one -> arrayWithConstant(one.calls, one), side_list)) AS x
    WHERE outcome = 'run'
    UNION ALL
    WITH cost_priced - arraySum((kind, cost) -> if(kind = 'model', ifNull(cost, 0), 0), step_list.kind, step_list.cost)
        - arraySum(cost -> ifNull(cost, 0), side_list.cost) AS rest
    SELECT {{ run }}, 'other', '', '', '', false, NULL, NULL, NULL, NULL, false, rest, NULL, toFloat64(0), '', 0, false
    FROM run_rows FINAL WHERE outcome = 'run' AND rest > cost_priced * 1e-9;

CREATE OR REPLACE VIEW reviews {{ on_cluster }} AS
    SELECT * EXCEPT withdrawn
    FROM (SELECT * FROM review_rows ORDER BY reviewed_at DESC LIMIT 1 BY trace_id, lowerUTF8(reviewer))
    WHERE NOT withdrawn;

CREATE OR REPLACE VIEW evals {{ on_cluster }} AS
    SELECT * EXCEPT shown_runs, toBool(NOT (partial OR narrowed OR uncommitted)) AS in_trend FROM eval_rows FINAL;

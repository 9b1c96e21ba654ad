"""What scoring makes of traces.

A trace has one row, which holds its steps and scores as arrays, under a key that never changes: its first arrival.
So a re-score replaces everything at once, whatever it changes. A conversation's row works the same way.
"""

from tracegrade_collector.store.schema.table import Expiry, Table, compressed

TASK_DAYS = 7  # a conversation that lasts longer goes on as another task

_NAME = "LowCardinality(Nullable(String))"
_NUMBER = "Nullable(Float64)"
_COUNT = "Nullable(Int64)"

_GRADED = f"""
    first_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1))
    revision UInt64 CODEC(Delta, ZSTD(1))
    outcome LowCardinality(String)
    trace_id String
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1))
    service LowCardinality(String)
    agent LowCardinality(String)
    version LowCardinality(String)
    environment LowCardinality(String)
    session_id String
    user String
    tenant String
    metadata Map(LowCardinality(String), String)
    weight Float64
    complete Bool
    ok Nullable(Bool)
    error Nullable(String)
    input Nullable(String)
    output Nullable(String)
    duration_ms {_NUMBER}
    spans UInt32
    llm_calls UInt32
    tool_calls UInt32
    failed_tool_calls UInt32
    input_tokens {_COUNT}
    cached_input_tokens {_COUNT}
    output_tokens {_COUNT}
    path Array(LowCardinality(String))
    retries UInt32
    identical_retries UInt32
    repeated_calls UInt32
    loops UInt32
    human_interventions UInt32
    flags Array(LowCardinality(String))
    cost_total {_NUMBER}
    cost_input {_NUMBER}
    cost_output {_NUMBER}
    cost_ideal {_NUMBER}
    cost_waste {_NUMBER}
    cost_ratio {_NUMBER}
    cost_retry {_NUMBER}
    cost_failed_tool {_NUMBER}
    cost_redundant {_NUMBER}
    cost_carried {_NUMBER}
    cost_source {_NAME}
    cost_priced Float64
    cost_unpriced_calls UInt32
    cost_estimate {_NUMBER}
    cost_unknown_reason Nullable(String)
    details String
    step_list Array(Tuple({{step}}))
    score_list Array(Tuple({{score}}))
    INDEX by_start started_at TYPE minmax GRANULARITY 1"""

_STEP = {
    "turn": "UInt32",
    "kind": "LowCardinality(String)",
    "span_id": "String",
    "step_agent": "LowCardinality(String)",
    "tool": "LowCardinality(String)",
    "model": "LowCardinality(String)",
    "provider": "LowCardinality(String)",
    "arguments": "Nullable(String)",
    "ok": "Nullable(Bool)",
    "error": "Nullable(String)",
    "offset_ms": "Nullable(Float32)",
    "duration_ms": "Nullable(Float32)",
    "input_tokens": _COUNT,
    "cached_input_tokens": _COUNT,
    "output_tokens": _COUNT,
    "cost": _NUMBER,
    "waste": _NUMBER,
    "waste_kind": "LowCardinality(String)",
    "retry": "Bool",
    "repeated": "Bool",
    "redundant": "Bool",
    "loop": "Bool",
}
_SCORE = {
    "name": "LowCardinality(String)",
    "scorer_version": "LowCardinality(String)",
    "value": _NUMBER,
    "passed": "Nullable(Bool)",
    "reason": "Nullable(String)",
    "status": "LowCardinality(String)",
    "source": "LowCardinality(String)",
}
STEP_FIELDS, SCORE_FIELDS = tuple(_STEP), tuple(_SCORE)


def _graded_table(name: str, own_columns: str, order: str, shard_by: str, margin: int = 0) -> Table:
    step, score = (", ".join(f"{key} {kind}" for key, kind in fields.items()) for fields in (_STEP, _SCORE))
    columns = compressed(_GRADED.format(step=step, score=score) + own_columns)
    engine, expiry = "ReplacingMergeTree(revision)", Expiry("first_arrived_at", "runs", margin)
    return Table(name, columns, order, engine, "toDate(first_arrived_at)", shard_by=shard_by, expiry=expiry)


RUNS = _graded_table(
    "run_rows",
    """
    last_arrived_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1))
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1""",
    order="first_arrived_at, trace_id",
    shard_by="trace_id",
)
TASKS = _graded_table(
    "task_rows",
    """
    part UInt32
    trace_ids Array(String)
    INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1""",
    order="first_arrived_at, service, session_id, part",
    shard_by="session_id",
    margin=TASK_DAYS,
)

# Which traces share a model call or a session. Rows are only ever added.
LINKS = Table(
    "trace_links",
    compressed("""
        kind Enum8('call' = 1, 'lone_call' = 2, 'task' = 3, 'sampled_turn' = 4, 'kept_turn' = 5, 'lone_reply' = 6)
        key UInt64 CODEC(Delta, ZSTD(1))
        trace_id String
        first_arrived_at DateTime64(3, 'UTC')
        task_at Int64"""),
    order="kind, key, trace_id",
    engine="ReplacingMergeTree",
    partition="toYYYYMM(first_arrived_at)",
    granularity=256,
    shard_by="key",
    expiry=Expiry("first_arrived_at", "runs", margin=2 * TASK_DAYS),
)

VERDICTS = Table(
    "verdict_rows",
    compressed(f"""
        trace_id String
        name String
        response_id String
        value {_NUMBER}
        passed Nullable(Bool)
        label Nullable(String)
        reason Nullable(String)
        status LowCardinality(String)
        source LowCardinality(String)
        given_at DateTime64(9, 'UTC')
        arrived_at DateTime64(3, 'UTC')"""),
    order="trace_id, name, response_id",
    engine="ReplacingMergeTree(given_at)",
    expiry=Expiry("arrived_at", "runs"),
)

EVAL_METRICS = (
    "accuracy",
    "reliability",
    "path_consistency",
    "cost_per_task",
    "cost_ratio",
    "scenario_success_rate",
    "human_interventions_per_scenario",
)
EVALS = Table(
    "eval_rows",
    compressed(
        """
        id String
        time DateTime64(3, 'UTC')
        suite String
        service String
        agent String
        version String
        commit String
        branch String
        passed Nullable(Bool)
        runs Nullable(UInt32)
        """
        + "".join(f"{metric} {_NUMBER}\n" for metric in EVAL_METRICS)
        + """metrics Map(String, Float64)
        report String"""
    ),
    order="id",
    engine="ReplacingMergeTree",
)

STATE = Table("state", "key String, value String, revision UInt64", order="key", engine="ReplacingMergeTree(revision)")

_SHARED = "revision, outcome, details, step_list, score_list, first_arrived_at"
_RUN = "run_rows FINAL {} WHERE outcome = 'run'"
_LONE_TASK = _RUN + " AND session_id = ''"
_CONVERSATION = "task_rows FINAL {} WHERE outcome = 'run'"
_CONTEXT = "started_at, service, agent, version, environment, session_id, user, tenant, metadata, weight, path, flags"
_EACH_STEP = "ARRAY JOIN step_list AS s, arrayEnumerate(step_list) AS position"
_STEP_COLUMNS = f"position, {_CONTEXT}, " + ", ".join(f"s.{key} AS {key}" for key in _STEP if key != "turn")
_SCORE_COLUMNS = ", ".join(f"s.{key} AS {key}" for key in _SCORE)
_SCORED = f"trace_id, {_CONTEXT}, {_SCORE_COLUMNS}, CAST(NULL AS Nullable(String)) AS label"
_SCORED_AT = "fromUnixTimestamp64Milli(toInt64(intDiv(revision, 1000000)), 'UTC') AS scored_at"
_TASK_ID = "if(part = 0, session_id, concat(session_id, '#', toString(part + 1))) AS task_id"
_JUDGED = "SELECT trace_id FROM verdict_rows"

_VIEWS = {
    "runs": f"SELECT * EXCEPT ({_SHARED}, last_arrived_at) FROM {_RUN.format('')}",
    "tasks": f"""
        SELECT trace_id AS task_id, * EXCEPT ({_SHARED}, last_arrived_at), [trace_id] AS trace_ids, toUInt64(1) AS turns
        FROM {_LONE_TASK.format("")}
        UNION ALL
        SELECT {_TASK_ID}, * EXCEPT ({_SHARED}, part), length(trace_ids) AS turns FROM {_CONVERSATION.format("")}""",
    "steps": f"SELECT trace_id, {_STEP_COLUMNS} FROM {_RUN.format(_EACH_STEP)}",
    "task_steps": f"""
        SELECT trace_id AS task_id, trace_id, {_STEP_COLUMNS} FROM {_LONE_TASK.format(_EACH_STEP)}
        UNION ALL
        SELECT {_TASK_ID}, trace_ids[s.turn + 1] AS trace_id, {_STEP_COLUMNS}
        FROM {_CONVERSATION.format(_EACH_STEP)}""",
    "scores": f"""
        SELECT 'run' AS level, {_SCORED}, {_SCORED_AT} FROM {_RUN.format("ARRAY JOIN score_list AS s")}
        UNION ALL
        SELECT 'task' AS level, {_SCORED}, {_SCORED_AT} FROM {_CONVERSATION.format("ARRAY JOIN score_list AS s")}
        UNION ALL
        SELECT 'run' AS level, trace_id, if(found, run_started_at, toDateTime64(arrived_at, 6, 'UTC')) AS started_at,
            service, agent, version, environment, session_id, user, tenant, metadata,
            if(found, run_weight, 1) AS weight, path, flags,
            name, '' AS scorer_version, value, passed, reason, status, source, label, arrived_at AS scored_at
        FROM (SELECT * FROM verdict_rows FINAL WHERE trace_id != '') AS verdicts
        LEFT JOIN (
            SELECT trace_id, 1 AS found, started_at AS run_started_at, weight AS run_weight,
                service, agent, version, environment, session_id, user, tenant, metadata, path, flags
            FROM {_RUN.format("")} AND trace_id IN ({_JUDGED})
        ) AS judged USING trace_id""",
    "evals": "SELECT * FROM eval_rows FINAL",
    "skipped_traces": """
        SELECT trace_id, first_arrived_at AS arrived_at, service, outcome, error AS reason, spans
        FROM run_rows FINAL WHERE outcome != 'run'""",
}

FIRST: list[Table | str] = [RUNS, TASKS, LINKS, VERDICTS, EVALS, STATE]
FIRST += [f"CREATE VIEW IF NOT EXISTS {name} AS {select}" for name, select in _VIEWS.items()]

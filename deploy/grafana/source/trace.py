"""The dashboard of one trace. It ignores the time range, so a link to it always finds the trace."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source.panels import board, listing, waterfall

_ID = "lower(trimBoth(${trace_id:sqlstring}))"


def _tags(attributes: str) -> str:
    return f"arrayMap(k -> map('key', toString(k), 'value', {attributes}[k]), mapKeys({attributes}))"


_SPANS = f"""SELECT TraceId AS traceID, SpanId AS spanID, ParentSpanId AS parentSpanID, ServiceName AS serviceName,
    SpanName AS operationName, toUnixTimestamp64Nano(Timestamp) * 0.000001 AS startTime,
    Duration * 0.000001 AS duration,
    {_tags("SpanAttributes")} AS tags,
    {_tags("ResourceAttributes")} AS serviceTags,
    if(StatusCode = 'Error', 2, 0) AS statusCode, StatusMessage AS statusMessage, SpanKind AS kind,
    ScopeName AS instrumentationLibraryName, ScopeVersion AS instrumentationLibraryVersion,
    CAST(arrayMap((name, at, fields) -> (name, toString(toUnixTimestamp64Milli(at)), {_tags("fields")}),
        `Events.Name`, `Events.Timestamp`, `Events.Attributes`),
        'Array(Tuple(name String, timestamp String, fields Array(Map(String, String))))') AS logs
FROM otel_traces
WHERE TraceId = {_ID}
ORDER BY Timestamp LIMIT 10000"""

_STEPS = f"""SELECT position AS "Step", if(kind = 'tool', tool, model) AS "Call", ifNull(arguments, '') AS "Arguments",
    multiIf(ok IS NULL, 'pending', ok, 'ok', concat('failed: ', ifNull(error, ''))) AS "Result",
    duration_ms AS "Duration", cost AS "Cost", waste AS "Waste", waste_kind AS "Wasted as"
FROM (SELECT * FROM steps WHERE trace_id = {_ID})
ORDER BY position"""

_SCORES = f"""SELECT name AS "Score", value AS "Value", passed AS "Passed", status AS "Status",
    ifNull(reason, '') AS "Reason"
FROM scores
WHERE trace_id = {_ID}
ORDER BY name"""


def trace() -> Dashboard:
    panels = [
        waterfall("Spans", "Every stored span of the trace.", _SPANS),
        listing("Steps", "A tool call's cost is its share of the model call that asked for it.", _STEPS),
        listing("Scores", "Rules, scorers, judges and outside verdicts.", _SCORES),
    ]
    return board("trace", "Trace", [TextBoxVariable("trace_id").label("Trace id").default_value("")], panels)

"""The collector's own dashboard. It follows arrival time, and reads internal tables, so it is tied to one release."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source.panels import COUNT, SHARE, board, chart, figure, listing
from deploy.grafana.source.sql import over_time

_SPANS, _LOGS = (f"FROM {table} FINAL\nWHERE $__timeFilter(ArrivedAt)" for table in ("span_rows", "log_rows"))
_RECEIVED = f"FROM (SELECT ArrivedAt, true AS span {_SPANS}\nUNION ALL SELECT ArrivedAt, false {_LOGS})"
_SCORED = "FROM run_rows FINAL\nWHERE $__timeFilter(first_arrived_at)"
_DELAY = "(intDiv(revision, 1000000) - toUnixTimestamp64Milli(last_arrived_at)) / 1000"
_UNWELL = "FROM scores\nWHERE $__timeFilter(started_at) AND status IN ('error', 'timeout')"


def collector_health() -> Dashboard:
    silence = "if(count() = 0, NULL, greatest(0, dateDiff('second', max(ArrivedAt), now())))"
    incomplete = "countIf(NOT complete) / nullIf(count(), 0)"
    rates = 'countIf(span) / $__interval_s AS "Spans", countIf(NOT span) / $__interval_s AS "Log records"'
    delays = f'quantileExact(0.5)({_DELAY}) AS "Median", max({_DELAY}) AS "Longest"'
    set_aside = """SELECT trace_id, arrived_at AS "Arrived", service AS "Service", spans AS "Spans", reason AS "Reason"
FROM skipped_traces
WHERE $__timeFilter(arrived_at) AND outcome = 'set_aside'
ORDER BY arrived_at DESC LIMIT 100"""
    disk = """SELECT table AS "Table", sum(rows) AS "Rows", sum(bytes_on_disk) AS "On disk", count() AS "Parts"
FROM system.parts
WHERE active AND database = currentDatabase()
GROUP BY table ORDER BY "On disk" DESC"""
    panels = [
        figure("Spans received", "Over OTLP.", "count()", _SPANS, COUNT, width=6),
        figure("Since the last span", "Whatever the time range.", silence, "FROM arrivals", "s", 900, 6),
        figure(
            "Incomplete runs", "A parent span never came.", incomplete, _SCORED + " AND outcome = 'run'", SHARE, 0.05, 6
        ),
        figure("Scorer faults", "Scorers that raised or hung.", "count()", _UNWELL, COUNT, 1, 6),
        chart("Received a second", "Acknowledged and on disk.", over_time(rates, _RECEIVED, time="ArrivedAt"), COUNT),
        chart(
            "What became of traces",
            "not_run: no model or tool call. echo: another trace reports the same model call.",
            over_time("toString(outcome) AS became, count() AS traces", _SCORED, "became", "first_arrived_at"),
            COUNT,
            bars=True,
        ),
        chart(
            "From last span to score",
            "It includes --settle, or --abandon for a trace with no root. A re-score shows here too.",
            over_time(delays, _SCORED, time="first_arrived_at"),
            "s",
        ),
        chart(
            "Scorer faults over time",
            "Scorers that raised or hung.",
            over_time("toString(name) AS scorer, count() AS faults", _UNWELL, "scorer"),
            COUNT,
            bars=True,
        ),
        listing("Traces set aside", "Stored, but past a limit or not believable.", set_aside, 14),
        listing("Disk", "On the server that answers.", disk, 10),
    ]
    return board("health", "Collector health", [], panels, "6h")

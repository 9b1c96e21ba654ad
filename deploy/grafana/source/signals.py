"""The dashboard of what hints at a failure, and of what reviewers said."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source.panels import COUNT, SHARE, board, chart, choices, figure, listing
from deploy.grafana.source.production import TASKS
from deploy.grafana.source.sql import over_time, window
from tracegrade_collector.store.engine.database import literal
from tracegrade_collector.store.queries.aggregates import count_if, mean, metric_sql
from tracegrade_collector.store.reviews.verdicts import MAJORITIES
from tracegrade_scorers.metrics import SIGNAL_RATES
from tracegrade_scorers.model.signal import MEANINGS, SIGNALS

_JUDGED = f"""FROM (SELECT trace_id, started_at, weight, signals, unchecked_signals {TASKS}) AS matching
LEFT JOIN ({MAJORITIES}) AS verdicts USING trace_id"""
_MEANINGS = ", ".join(f"({literal(name)}, {literal(meaning)})" for name, meaning in MEANINGS.items())
_FOUND, _UNCHECKED = "has(signals, signal.1)", "has(unchecked_signals, signal.1)"

_BY_SIGNAL = f"""SELECT signal.1 AS "Signal", signal.2 AS "Meaning", {count_if(_FOUND)} AS "Tasks",
    {mean(f"multiIf({_FOUND}, 1, {_UNCHECKED}, NULL, 0)")} AS "Share",
    {count_if(f"{_UNCHECKED} AND NOT {_FOUND}")} AS "Not checked",
    countIf({_FOUND} AND failed IS NOT NULL) AS "Reviewed",
    countIf({_FOUND} AND ifNull(failed, false)) AS "Failed review"
FROM (SELECT *, arrayJoin([{_MEANINGS}]) AS signal {_JUDGED})
GROUP BY signal ORDER BY "Tasks" DESC, "Signal\""""

_LATEST_SIGNALS = f"""SELECT trace_id, started_at AS "Started", service AS "Service", name AS "Signal",
    evidence AS "Evidence"
{window("signal_evidence")}
ORDER BY started_at DESC, trace_id, name, evidence LIMIT 100"""

_LATEST_REVIEWS = f"""SELECT trace_id, reviewed_at AS "Reviewed at", reviewer AS "Reviewer",
    multiIf(passed IS NULL, 'skipped', passed, 'passed', 'failed') AS "Verdict", note AS "Note"
FROM reviews
WHERE trace_id IN (SELECT trace_id {TASKS})
ORDER BY reviewed_at DESC LIMIT 100"""


def signals_and_reviews() -> Dashboard:
    a_hint = "A signal is a hint at a failure, and no verdict. Tasks that could not be checked are left out."
    unchecked = "Tasks whose content is missing or cut, or in a language that the signals do not know."
    counted = "Plain counts, with tasks that were picked by hand. For the failure rate, see the overview."
    rates = ", ".join(f'{metric_sql(SIGNAL_RATES[name].name)} AS "{name}"' for name in SIGNALS)
    failed, passed = "countIf(ifNull(failed, false))", "countIf(ifNull(NOT failed, false))"
    verdicts = over_time(f'{passed} AS "Passed", {failed} AS "Failed"', _JUDGED)
    panels = [
        figure("Tasks with a signal", a_hint, metric_sql("signal_rate"), TASKS, SHARE, width=6),
        figure("Not fully checked", unchecked, mean("notEmpty(unchecked_signals)"), TASKS, SHARE, width=6),
        figure("Reviewed tasks", counted, "countIf(failed IS NOT NULL)", _JUDGED, COUNT, width=6),
        figure("Failed their review", counted, failed, _JUDGED, COUNT, width=6),
        chart("Signals over time", a_hint, over_time(rates, TASKS), SHARE),
        chart("Reviewed tasks over time", f"At the time of the task. {counted}", verdicts, COUNT, bars=True),
        listing("By signal", a_hint, _BY_SIGNAL),
        listing("Latest signals", "Each under the run in which it showed.", _LATEST_SIGNALS),
        listing("Latest reviews", "Of the tasks in this time range.", _LATEST_REVIEWS),
    ]
    return board("signals", "Signals and reviews", choices(), panels)

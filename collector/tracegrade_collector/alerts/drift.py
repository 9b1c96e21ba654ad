"""Watches each service for a change against its own past."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from tracegrade._shared.formatting import percent, period
from tracegrade_collector.analysis.comparison import Strictness, compare
from tracegrade_collector.analysis.fields import Comparison
from tracegrade_collector.store.engine.database import Database
from tracegrade_collector.store.queries.metrics import Window, releases
from tracegrade_scorers.config.alerts import Alerts

# The test repeats all day, so an alert needs strong evidence to start. Less keeps it going, so it does not flap.
_TO_START, _TO_GO_ON = 0.0005, 0.05

DriftBaseline = dict[str, Any]


def drifts(
    database: Database, alerts: Alerts, now_ms: int, firing: Collection[str], pinned: dict[str, DriftBaseline]
) -> Iterator[tuple[str, bool, str]]:
    """For each service with enough tasks: whether it drifts, and how.

    The newest version in the window is held against the one before it, or else against its own past. When a drift
    starts, and again when it is mended, its baseline is put in `pinned` for as long as a baseline reaches back.
    Otherwise the drift would become the baseline, and the recovery would count as another.
    """
    start = now_ms - int(alerts.window * 1000)
    since = start - int(alerts.baseline * 1000)
    for service in [service for service, baseline in pinned.items() if baseline["pinned_at"] <= since]:
        del pinned[service]
    for service, versions in releases(database, Window(any_of=alerts.names).last(now_ms - since, now_ms)).items():
        live = [position for position, (_, last_ms) in enumerate(versions) if last_ms >= start]
        if not live:
            continue
        newest, earlier = versions[live[-1]][0], versions[max(0, live[-1] - 1)][0]
        rolling = {"version": earlier, "since": since, "until": start if earlier == newest else now_ms}
        baseline: DriftBaseline = pinned.get(service, rolling)
        scope = Window(any_of=alerts.names).having(service=service)
        before = replace(scope, since_ms=baseline["since"], until_ms=baseline["until"])
        before, after = (
            before.having(version=baseline["version"]),
            scope.last(now_ms - start, now_ms).having(version=newest),
        )
        significance = _TO_GO_ON if service in firing else _TO_START
        strictness = Strictness(significance=significance, tolerance=alerts.tolerance, min_sample=alerts.min_sample)
        result = compare(database, before, after, strictness)
        if min(result["before"]["scored"], result["after"]["scored"]) < alerts.min_sample:
            continue
        changes = _changes(result)
        if bool(changes) != (service in firing) and (changes or service in pinned):
            pinned[service] = {**baseline, "pinned_at": now_ms}
        sides = f"The last {period(alerts.window)} against the {period(alerts.baseline)} before"
        if baseline["version"] != newest:
            sides = f"Version {newest or '(none)'} against {baseline['version'] or '(none)'}"
        yield service, bool(changes), f"{sides}: {'; '.join(changes) or 'no significant change'}"


def _changes(result: Comparison) -> list[str]:
    return [result["reason"]] * (result["verdict"] == "regressed") + [
        f"{move['from']} → {move['to']} went from {percent(move['before'])} to {percent(move['after'])} of tasks"
        for move in result["transitions"]["changes"][:3]
        if move["shifted"]
    ]

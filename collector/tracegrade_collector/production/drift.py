"""Watches each service for a change against its own past."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tracegrade_collector.production.comparison import Strictness, compare
from tracegrade_collector.production.wording import percent, period
from tracegrade_collector.store.database import Database
from tracegrade_collector.store.figures import Window, releases
from tracegrade_scorers.config.alerts import Alerts

# The test is made all day long, so it starts only on strong evidence. It ends on weaker, so that it does not flap.
_TO_START, _TO_GO_ON = 0.0005, 0.05

Baseline = dict[str, Any]


def drifts(
    database: Database, alerts: Alerts, now_ms: int, pinned: Mapping[str, Baseline]
) -> Iterator[tuple[str, bool, str, Baseline]]:
    """For each service with enough tasks: whether it drifts, how, and against what.

    The newest version in the window is held against the one before it, or else against its own past. A service that
    is `pinned` keeps the baseline that it had when it began to drift, or the drift would soon be its own baseline.
    """
    start = now_ms - int(alerts.window * 1000)
    since = start - int(alerts.baseline * 1000)
    for service, versions in releases(database, Window(any_of=alerts.names, since_ms=since)).items():
        live = [version for version, last_ms in versions if last_ms >= start]
        if not live:
            continue
        older = [version for version, _ in versions][: [version for version, _ in versions].index(live[-1])]
        baseline: Baseline = {"version": older[-1] if older else live[-1], "since": since}
        baseline["until"] = now_ms if older else start
        if service in pinned and pinned[service]["until"] > since:
            baseline = pinned[service]
        scope = Window(any_of=alerts.names).having(service=service)
        before = replace(
            scope.having(version=baseline["version"]), since_ms=baseline["since"], until_ms=baseline["until"]
        )
        after = replace(scope.having(version=live[-1]), since_ms=start)
        significance = _TO_GO_ON if service in pinned else _TO_START
        strictness = Strictness(significance=significance, tolerance=alerts.tolerance, min_sample=alerts.min_sample)
        result = compare(database, before, after, strictness)
        if min(result[side]["scored"] for side in ("before", "after")) < alerts.min_sample:
            continue
        changes = [result["reason"]] if result["verdict"] == "regressed" else []
        changes += [
            f"{move['from']} → {move['to']} went from {percent(move['before'])} to {percent(move['after'])} of tasks"
            for move in result["transitions"]["changes"][:3]
            if move["shifted"]
        ]
        sides = f"The last {period(alerts.window)} against the {period(alerts.baseline)} before"
        if baseline["version"] != live[-1]:
            sides = f"Version {live[-1] or '(none)'} against {baseline['version'] or '(none)'}"
        yield service, bool(changes), f"{sides}: {'; '.join(changes) or 'no significant change'}", baseline

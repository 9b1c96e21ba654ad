"""Tells a webhook once when something starts and once when it ends.

A change of state and its message are saved together, before the message is sent. So a restart neither repeats nor
loses one, unless it falls between the sending and the next save; the message's `id` then shows the repeat.
"""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from tracegrade._shared.caseless import caseless
from tracegrade._shared.formatting import counted, period
from tracegrade._shared.terminal import one_line
from tracegrade_collector.alerts.drift import drifts
from tracegrade_collector.alerts.thresholds import Gauge, name_of
from tracegrade_collector.alerts.webhook import post, webhook_url
from tracegrade_collector.analysis.outcome.report import judge_notes
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import DAY_MS, Database, StoreError
from tracegrade_collector.store.queries.metrics import Window
from tracegrade_collector.store.queries.watch import breaches, last_arrivals
from tracegrade_collector.store.state.values import load_state, save_state
from tracegrade_scorers.config.alerts import Alerts, Threshold

logger = logging.getLogger(__name__)

_STATE = "alerts"
_KEPT_EVENTS = 200
_REVIEWS_MS = 30 * DAY_MS  # how far back the reviews of a judge may lie
_GIVE_UP_SECONDS = 86_400
_LONGEST_PAUSE_SECONDS = 600
_FORGET_SERVICE_MS = 30 * DAY_MS
_DRIFT_CHECKS_A_WINDOW = 12

State = dict[str, Any]


@dataclass(frozen=True)
class _Reading:
    """Without a reading, as when the sample is too small, an alert stays as it is."""

    name: str
    firing: bool
    detail: str
    service: str = ""


def load_alerts(database: Database) -> State:
    return load_state(database, _STATE) or {"firing": {}, "events": [], "services": {}, "baselines": {}}


class Watcher:
    def __init__(self, context: Context, alerts: Alerts, suite: dict[str, Threshold]) -> None:
        self._context, self._database, self._alerts = context, context.database, alerts
        self._url = webhook_url(alerts)
        self._thresholds = {name_of(threshold): threshold for threshold in alerts.thresholds} | suite
        self._grave = [rule.name for rule in context.config.rules if rule.grave]
        self._next_drift_ms = self._arrivals_read_ms = 0
        self._checks: dict[str, Callable[[State, int], Iterator[_Reading]]] = {
            "threshold": self._read_thresholds,
            "rule": self._read_rules,
            "silence": self._read_silence,
            "drift": self._read_drift,
        }

    def run(self) -> None:
        """A check that fails does not keep the others from being made and sent."""
        state, now_ms = load_alerts(self._database), int(self._context.clock() * 1000)
        saved, failure = orjson.dumps(state), None
        for kind, check in self._checks.items():
            try:
                for reading in list(check(state, now_ms)):
                    self._note(state, kind, reading, now_ms)
            except StoreError as error:
                failure = error
        if orjson.dumps(state) != saved:
            save_state(self._database, _STATE, state)
        self._deliver(state, now_ms / 1000)
        if failure:
            raise failure

    def _note(self, state: State, kind: str, reading: _Reading, now_ms: int) -> None:
        key = f"{kind}/{reading.name}"
        if reading.firing == (key in state["firing"]):
            return
        event = {
            "id": os.urandom(8).hex(),
            "kind": kind,
            "name": reading.name,
            "state": "firing" if reading.firing else "resolved",
            "detail": reading.detail,
            "time": datetime.fromtimestamp(now_ms / 1000, UTC).isoformat(timespec="seconds"),
        }
        if reading.firing:
            alert = state["firing"][key] = {"event": event, "service": reading.service}
        else:
            alert = state["firing"].pop(key)
        delivery = {
            "delivery": "waiting" if self._url else "no webhook",
            "attempts": 0,
            "made": now_ms / 1000,
            "due": 0,
        }
        state["events"] = [*state["events"], {**alert, "event": event, **delivery}][-_KEPT_EVENTS:]
        logger.warning("alert %s: %s", event["state"], one_line(f"{reading.name}. {reading.detail}", 600))

    def _deliver(self, state: State, now: float) -> None:
        """In order, so that an end never overtakes its start."""
        for entry in (entry for entry in state["events"] if entry["delivery"] == "waiting"):
            if self._url is None or entry["due"] > now:
                return
            failure = post(self._url, entry["event"])
            entry["attempts"] += 1
            entry["due"] = now + min(_LONGEST_PAUSE_SECONDS, 2 ** min(entry["attempts"] - 1, 20))
            if not failure or now - entry["made"] > _GIVE_UP_SECONDS:
                entry["delivery"] = "given up" if failure else "sent"
            save_state(self._database, _STATE, state)
            if failure:
                logger.error("the webhook did not take an alert (%s), attempt %d", failure, entry["attempts"])
                return

    def _firing(self, state: State, kind: str) -> dict[str, State]:
        return {alert["event"]["name"]: alert for alert in state["firing"].values() if alert["event"]["kind"] == kind}

    def _read_thresholds(self, state: State, now_ms: int) -> Iterator[_Reading]:
        for name in self._firing(state, "threshold").keys() - self._thresholds.keys():
            yield _Reading(name, False, "It is no longer configured")
        gauge = Gauge(self._database, self._alerts, now_ms)
        for name, threshold in self._thresholds.items():
            measured = gauge.measure(threshold)
            if measured.passed is not None:
                note = "" if measured.passed else self._judge_note(threshold, now_ms)
                yield _Reading(name, not measured.passed, measured.detail + note)

    def _judge_note(self, threshold: Threshold, now_ms: int) -> str:
        config = self._context.config
        if not any(entry.judge and entry.name == threshold.score for entry in config.scorers):
            return ""
        recent = Window(any_of=threshold.names).last(_REVIEWS_MS, now_ms)
        return f". It is a judge, {judge_notes(self._database, recent, config)[threshold.score or '']}"

    def _read_rules(self, state: State, now_ms: int) -> Iterator[_Reading]:
        settings = self._context.settings
        # A run must still be in the window by the time that it is scored.
        seconds = max(self._alerts.window, settings.settle + settings.abandon + 2 * self._alerts.every)
        rows = breaches(self._database, self._grave, now_ms - int(seconds * 1000)) if self._grave else []
        breached = {f"{row.rule} in {row.service or 'an unnamed service'}": row for row in rows}
        for name, row in breached.items():
            yield _Reading(
                name, True, f"Breached {counted(row.times, 'time')}: {row.reason} ({row.example})", row.service
            )
        for name in self._firing(state, "rule").keys() - breached.keys():
            yield _Reading(name, False, f"No breach in the last {period(seconds)}")

    def _read_silence(self, state: State, now_ms: int) -> Iterator[_Reading]:
        """A service is watched once it has sent something, or from the start if it is named."""
        silence, named = self._alerts.silence, self._alerts.service
        last: dict[str, int] = {}
        if silence:
            since = self._arrivals_read_ms or now_ms - int(max(silence, self._alerts.baseline) * 1000)
            last = state["services"] | last_arrivals(self._database, since - 60_000)
            self._arrivals_read_ms = now_ms
            if named:
                latest = {caseless(service): at for service, at in sorted(last.items(), key=lambda item: item[1])}
                last = {service: latest.get(caseless(service), now_ms) for service in named}
            else:
                last = {service: at for service, at in last.items() if at > now_ms - _FORGET_SERVICE_MS}
            for service, at in last.items():
                quiet = now_ms - at > silence * 1000
                detail = f"None has arrived for {period(silence)}" if quiet else "They arrive again"
                yield _Reading(f"no traces from {service or 'an unnamed service'}", quiet, detail, service)
        state["services"] = last
        for name, alert in self._firing(state, "silence").items():
            if alert["service"] not in last:
                yield _Reading(name, False, "It is no longer watched")

    def _read_drift(self, state: State, now_ms: int) -> Iterator[_Reading]:
        firing = self._firing(state, "drift")
        if not self._alerts.drift:
            yield from (_Reading(name, False, "It is no longer configured") for name in firing)
        elif now_ms >= self._next_drift_ms:
            self._next_drift_ms = now_ms + int(self._alerts.window * 1000 / _DRIFT_CHECKS_A_WINDOW)
            services = {alert["service"] for alert in firing.values()}
            for service, drifting, detail in drifts(self._database, self._alerts, now_ms, services, state["baselines"]):
                yield _Reading(f"drift in {service or 'an unnamed service'}", drifting, detail, service)

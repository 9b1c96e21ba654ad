"""Alerts, the live suite's gates, and rescoring."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.alerts.thresholds import Gauge, Measurement, suite_thresholds
from tracegrade_collector.alerts.watcher import load_alerts
from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.pipeline.rescoring import request_rescore, rescore_status
from tracegrade_collector.store.queries.metrics import Sample, Window, score_figures
from tracegrade_collector.store.state.checkpoints import first_shard_seen
from tracegrade_collector.web.api.scope import period_of
from tracegrade_collector.web.app_state import InjectedState
from tracegrade_scorers.config.alerts import Alerts
from tracegrade_scorers.config.scoring import GOLDEN_PATH
from tracegrade_scorers.suite.loading import load_suite

router = APIRouter()

_SCORER_SILENCE_SECONDS = 120  # it reports between batches

Text = Annotated[str, Field(min_length=1, max_length=500)]


@router.get("/api/alerts")
def alerts(state: InjectedState) -> dict[str, Any]:
    """What is firing, and the latest starts and ends with what became of their messages.

    A service's token gets the alerts about that service alone. A tenant's gets none: they go by all tenants' runs.
    """
    stored, narrowing = load_alerts(state.whole_store), state.principal.narrowing

    def is_shown(alert: dict[str, Any]) -> bool:
        return not narrowing or narrowing == Narrowing(service=alert.get("service", ""))

    events = filter(is_shown, reversed(stored["events"]))
    return {
        "firing": [alert["event"] for alert in filter(is_shown, stored["firing"].values())],
        "events": [{**entry["event"], "delivery": entry["delivery"]} for entry in events],
    }


@router.get("/api/suite")
def live_suite(state: InjectedState) -> dict[str, Any]:
    """The thresholds of `serve --suite` that need no label, over the alerts' window."""
    if state.settings.suite is None:
        raise HTTPException(404, "the collector was started without --suite")
    try:
        suite = load_suite(state.settings.suite)
    except TracegradeError as error:
        raise HTTPException(409, str(error)) from error
    settings, scope = state.config.alerts or Alerts(), state.config.suite
    now_ms = int(state.clock() * 1000)
    window = Window(any_of=scope.names).last(settings.window * 1000, now_ms)
    gauge = Gauge(state.database, settings, now_ms)
    return {
        "suite": suite.name,
        "window_seconds": settings.window,
        "on_golden_path": score_figures(state.database, window, GOLDEN_PATH).get(GOLDEN_PATH, Sample()).mean,
        "gates": [_gate(name, gauge.measure(threshold)) for name, threshold in suite_thresholds(suite, scope).items()],
    }


def _gate(name: str, measured: Measurement) -> dict[str, Any]:
    fields = asdict(measured)
    return {"name": name, **fields.pop("bounds"), **fields}


class Rescore(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Text
    until: Text | None = None
    service: Text | None = None


@router.post("/api/rescore")
def start_rescore(state: InjectedState, asked: Rescore) -> dict[str, Any]:
    """Score stored traces again with the scoring process's config. Answers at once, with the progress."""
    since_ms, until_ms = period_of(state, asked.since, asked.until)
    request_rescore(state.database, asked.model_dump(), since_ms, until_ms, int(state.clock() * 1000))
    return rescore_progress(state)


@router.get("/api/rescore")
def rescore_progress(state: InjectedState) -> dict[str, Any]:
    if status := rescore_status(state.database):
        is_here = "scorer" in state.settings.roles and state.settings.shard.number == 0
        is_running = is_here or state.clock() - first_shard_seen(state.database) < _SCORER_SILENCE_SECONDS
        return status | {"scorer_running": is_running}
    raise HTTPException(404, "no rescore was asked for")

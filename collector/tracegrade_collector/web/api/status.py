"""Is it up, and is it keeping up?"""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tracegrade_collector.store.queries.runs import recent_counts
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["status"])


@router.get("/healthz")
async def health() -> Response:
    """200 once both ports take spans. It does not wait for the store, so it answers under any load."""
    return Response("ok\n", media_type="text/plain")


@router.get("/metrics")
async def metrics(state: InjectedState) -> Response:
    return Response(generate_latest(state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/status")
def status(state: InjectedState) -> dict[str, Any]:
    """What became of the last hour's traces. Rejected and dropped spans count from the collector's start."""
    progress = state.progress()
    counts = recent_counts(state.database, int((state.clock() - 3600) * 1000), progress.cursor)
    return {
        "version": version("tracegrade"),
        "spans_last_hour": counts["spans"],
        "traces_last_hour": counts["traces"],
        "runs_last_hour": counts.get("run", 0),
        "waiting_for_root": progress.waiting_for_root,
        "settling": progress.settling + counts["unseen"],
        "not_runs": counts.get("not_run", 0),
        "sampled_out": counts.get("sampled_out", 0),
        "set_aside": counts.get("set_aside", 0),
        "rejected_spans": state.intake.rejected_spans,
        "dropped_spans": state.intake.dropped_spans,
        "settle_seconds": state.settings.settle,
        "abandon_seconds": state.settings.abandon,
        "sample": state.settings.sample,
    }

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
    """What became of the last hour's traces. Rejected and dropped spans count from the collector's start.

    A narrowed token gets null for what is not counted by tenant and service. So does anyone for what was refused,
    rejected or dropped, from a collector that receives nothing itself.
    """
    progress = state.progress()
    counts = recent_counts(state.database, int((state.clock() - 3600) * 1000), progress.cursor)
    of_receiver = {
        "refused": state.intake.refusals.listed(),
        "rejected_spans": state.intake.rejected_spans,
        "dropped_spans": state.intake.dropped_spans,
    }
    of_collector = {
        "waiting_for_root": progress.waiting_for_root,
        "settling": progress.settling + counts["unseen"],
        "not_runs": counts.get("not_run", 0),
        "sampled_out": counts.get("sampled_out", 0),
        "set_aside": counts.get("set_aside", 0),
        "replays": counts.get("replay", 0),
        "echoes": counts.get("echo", 0),
        **(of_receiver if "receiver" in state.settings.roles else dict.fromkeys(of_receiver)),
    }
    return {
        "version": version("tracegrade"),
        "spans_last_hour": counts["spans"],
        "traces_last_hour": counts["traces"],
        "runs_last_hour": counts.get("run", 0),
        **(dict.fromkeys(of_collector) if state.principal.narrowing else of_collector),
        "settle_seconds": state.settings.settle,
        "abandon_seconds": state.settings.abandon,
        "sample": state.settings.sample,
    }

"""The built-in pages, and the routes of the API that they draw from."""

from fastapi import APIRouter

from tracegrade_collector.web import export, overview, shell, transcript, waterfall

router = APIRouter()
for _part in (shell, overview, export, waterfall, transcript):
    router.include_router(_part.router)

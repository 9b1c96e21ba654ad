"""The built-in pages, and the routes of the API that they draw from."""

from fastapi import APIRouter

from tracegrade_collector.web import export, otlp_description, overview, shell, transcript, waterfall

router = APIRouter()
for _part in (shell, otlp_description, overview, export, waterfall, transcript):
    router.include_router(_part.router)

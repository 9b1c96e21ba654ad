"""The built-in pages, and the routes of the API that they draw from."""

from fastapi import APIRouter

from tracegrade_collector.web.api import export, otlp_description, overview, transcript, waterfall
from tracegrade_collector.web.pages import shell

router = APIRouter()
for _part in (shell, otlp_description, overview, export, waterfall, transcript):
    router.include_router(_part.router)

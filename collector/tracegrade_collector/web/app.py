"""Everything on the HTTP port. A new group of routes is a module with a `router`, named in `_ROUTERS`."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from tracegrade_collector.analysis.topics.finder import TopicsUnavailable
from tracegrade_collector.common.redaction import Redactor
from tracegrade_collector.ingest.http_receiver import otlp_router
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.web.api import (
    admin,
    analysis,
    evals,
    outcome,
    page_routes,
    review_queues,
    reviews,
    runs,
    scores,
    sql,
    status,
    topics,
    traces,
)
from tracegrade_collector.web.app_state import AppState
from tracegrade_collector.web.guard import Guard
from tracegrade_collector.web.pages import login

_ROUTERS = (
    analysis.router,
    admin.router,
    login.router,
    page_routes.router,
    outcome.router,
    review_queues.router,
    reviews.router,
    runs.router,
    topics.router,
    traces.router,
    sql.router,
)


def create_app(state: AppState) -> FastAPI:
    # The stock documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="Tracegrade",
        version=version("tracegrade"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.collector = state
    receives, shows = "receiver" in state.settings.roles, "web" in state.settings.roles
    routers = [otlp_router(state.intake)] if receives else []
    routers += [status.router, scores.router, evals.router] if receives or shows else [status.router]
    for router in (*routers, *(_ROUTERS if shows else ())):
        app.include_router(router)
    redactor = Redactor(state.settings)
    app.add_middleware(Guard, state=state)

    @app.exception_handler(StoreError)
    async def store_is_away(_: Request, error: StoreError) -> JSONResponse:
        detail = f"the store did not answer: {redactor.redact(str(error))[:300]}"
        return JSONResponse({"detail": detail}, 503, headers={"Retry-After": "1"})

    @app.exception_handler(TopicsUnavailable)
    async def no_topics(_: Request, error: TopicsUnavailable) -> JSONResponse:
        return JSONResponse({"detail": redactor.redact(str(error))}, 424)

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
        return JSONResponse({"detail": "; ".join(faults).encode(errors="replace").decode()}, 400)

    return app

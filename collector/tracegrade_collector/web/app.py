"""Everything on the HTTP port. A new group of routes is a module with a `router`, named in `_ROUTERS`."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from tracegrade_collector.analysis.topics.finder import TopicsUnavailable
from tracegrade_collector.common.principals import Forbidden
from tracegrade_collector.common.redaction import Redactor
from tracegrade_collector.ingest.http_receiver import is_misdirected, otlp_router
from tracegrade_collector.ingest.refusals import WrongAddress
from tracegrade_collector.store.admin.mutations import NoRoom
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.web.api import (
    access,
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
from tracegrade_collector.web.api.bad_parameters import BadParameter, wrong_values
from tracegrade_collector.web.app_state import AppState
from tracegrade_collector.web.auditing import RecentEntries, record_exports
from tracegrade_collector.web.guard import Guard
from tracegrade_collector.web.pages import login, shell
from tracegrade_collector.web.trace_reader import SharedReads

_ROUTERS = (
    analysis.router,
    access.router,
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
        dependencies=[Depends(record_exports)],
    )
    app.state.collector = state
    app.state.recent_entries = RecentEntries()
    app.state.shared_reads = SharedReads()
    receives, shows = "receiver" in state.settings.roles, "web" in state.settings.roles
    routers = [otlp_router(state.intake)] if receives else []
    routers += [status.router, scores.router, evals.router] if receives or shows else [status.router]
    for router in (*routers, *(_ROUTERS if shows else ())):
        app.include_router(router)
    redactor = Redactor(state.settings)
    app.add_middleware(Guard, state=state)

    @app.exception_handler(404)
    @app.exception_handler(405)
    async def nothing_here(request: Request, error: HTTPException) -> Response:
        if isinstance(error, BadParameter):  # a status's handler comes before a class's
            return await bad_parameter(request, error)
        path = request.scope["path"]
        if is_misdirected(request):
            state.intake.refusals.note(WrongAddress(f"spans were sent to {path}, and belong at /v1/traces"))
        wants_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        if shows and wants_page and not path.startswith(("/api/", "/static/")):
            return shell.page_for(request.user, error.status_code)
        return await http_exception_handler(request, error)

    @app.exception_handler(StoreError)
    async def store_is_away(_: Request, error: StoreError) -> JSONResponse:
        detail = f"the store did not answer: {redactor.redact(str(error))[:300]}"
        return JSONResponse({"detail": detail}, 503, headers={"Retry-After": "1"})

    @app.exception_handler(NoRoom)
    async def no_room(_: Request, error: NoRoom) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 507)

    @app.exception_handler(Forbidden)
    async def forbidden(_: Request, error: Forbidden) -> JSONResponse:
        state.metrics.refused.labels(error.reason).inc()
        return JSONResponse({"detail": str(error)}, error.http_status)

    @app.exception_handler(TopicsUnavailable)
    async def no_topics(_: Request, error: TopicsUnavailable) -> JSONResponse:
        return JSONResponse({"detail": redactor.redact(str(error))}, 424)

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = error.errors()[:10]
        detail = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults)
        return JSONResponse(
            {"detail": detail.encode(errors="replace").decode(), "parameters": wrong_values(faults)}, 400
        )

    @app.exception_handler(BadParameter)
    async def bad_parameter(_: Request, error: BadParameter) -> JSONResponse:
        return JSONResponse({"detail": error.detail, "parameters": [error.wrong]}, error.status_code)

    return app

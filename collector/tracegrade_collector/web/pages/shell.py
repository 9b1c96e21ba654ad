"""What a browser loads: one page that draws every address from the API, its files, and stored eval reports."""

import json
import mimetypes
from functools import cache
from html import escape
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from tracegrade_collector.common.principals import ANYONE, Principal
from tracegrade_collector.store.results.evals import get_eval, shown_runs_of
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(include_in_schema=False)

_HERE = Path(__file__).parent
_ADDRESSES = (
    *("/", "/setup", "/runs", "/runs/{trace_id}", "/runs/{trace_id}/conversation"),
    *("/evals", "/evals/{eval_id}", "/review", "/review/{queue_id}", "/topics"),
)
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-cache"}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'; "
    "sandbox allow-same-origin allow-top-navigation-by-user-activation"
)


@cache
def _files() -> StaticFiles:
    mimetypes.add_type("text/javascript", ".js")  # some systems say otherwise, and a browser then runs no module
    return StaticFiles(directory=_HERE / "static")


def page(state: InjectedState) -> Response:
    return page_for(state.principal)


def page_for(principal: Principal, status: int = 200) -> Response:
    holds_shared_token = not principal.is_named and principal.name != ANYONE.name  # it can log in to review
    viewer = {
        "name": principal.name if principal.is_named else None,
        "signedIn": principal.is_logged_in,
        "mayReview": "review" in principal.rights or holds_shared_token,
        "isCustomer": bool(principal.narrowing.tenant or (principal.narrowing and principal.role != "admin")),
        **principal.narrowing._asdict(),
    }
    html = (_HERE / "templates" / "page.html").read_text("utf-8").format(viewer=escape(json.dumps(viewer)))
    return HTMLResponse(html, status, headers={**_HEADERS, "Content-Security-Policy": _PAGE_POLICY})


for _address in _ADDRESSES:
    router.add_api_route(_address, page)


@router.get("/static/{path:path}")
async def static_file(request: Request, path: str) -> Response:
    response = await _files().get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response


@router.get("/evals/{eval_id}/report")
def eval_report(state: InjectedState, eval_id: str) -> Response:
    from jinja2 import TemplateError

    from tracegrade_scorers.reports.html import html_report

    found = get_eval(state.database, eval_id)
    if found is None:
        raise HTTPException(404, "no such eval")
    try:
        html = html_report(found["report"], shown_runs_of(state.database, eval_id)).encode(errors="replace")
    except (TemplateError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise HTTPException(422, "the report is not a whole one from `tracegrade eval`") from error
    return HTMLResponse(html, headers={**_HEADERS, "Content-Security-Policy": _REPORT_POLICY})

"""The pages' login: a token that may read, exchanged for a cookie."""

import re
from html import escape
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from tracegrade_collector.common.principals import Denied
from tracegrade_collector.web.app_state import InjectedState
from tracegrade_collector.web.auditing import address_of

router = APIRouter(include_in_schema=False)

_FORM_BYTES = 16 * 1024
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")  # a browser reads a backslash as a slash, and drops white space
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Log in · Tracegrade</title>
<link rel="stylesheet" href="/static/app.css">
<main>
  <h1>Tracegrade</h1>
  <form method="post" action="/login">
    <p><label for="token">Your own token, or the collector's read token</label></p>
    <input id="token" name="token" type="password" size="40" autocomplete="current-password" required autofocus>
    <input name="next" type="hidden" value="{target}">
    <button>Log in</button>
    <p role="alert">{fault}</p>
  </form>
</main>
"""


def _target(given: str) -> str:
    return given if _OWN_PATH.fullmatch(given) else "/"


def cookie_name(request: Request) -> str:
    """A browser sends a host's cookies to all its ports, so two collectors there would overwrite each other's."""
    port = re.search(r":([0-9]{1,5})$", request.headers.get("host", ""))
    return f"tracegrade_session_{port[1]}" if port else "tracegrade_session"


def _form(target: str, fault: str = "", status: int = 200) -> Response:
    return HTMLResponse(_PAGE.format(target=escape(target), fault=escape(fault)), status, _HEADERS)


@router.get("/login")
async def login_page(state: InjectedState, request: Request) -> Response:
    target = _target(request.query_params.get("next", "/"))
    return RedirectResponse(target, 303) if state.access.is_open("read") else _form(target)


@router.post("/login")
async def log_in(state: InjectedState, request: Request) -> Response:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _FORM_BYTES:
            return Response(status_code=413)
    form = dict(parse_qsl(body.decode(errors="replace")))
    target = _target(form.get("next", "/"))
    try:
        session, seconds = await state.access.log_in(form.get("token", ""), address_of(request))
    except Denied as denied:
        state.metrics.refused.labels(denied.reason).inc()
        return _form(target, f"{str(denied)[0].upper()}{str(denied)[1:]}.", denied.http_status)
    response = RedirectResponse(target, 303)
    # The Origin shows TLS even where a proxy terminates it.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(cookie_name(request), session, seconds, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/logout")
async def log_out(request: Request) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(request))
    return response

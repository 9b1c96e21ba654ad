"""The pages' login: the read token, exchanged for a cookie."""

import re
from html import escape
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from tracegrade_collector.common.access import SESSION_SECONDS
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(include_in_schema=False)

COOKIE = "tracegrade_session"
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
    <p><label for="token">Read token (<code>TRACEGRADE_READ_TOKEN</code>)</label></p>
    <input id="token" name="token" type="password" size="40" autocomplete="current-password" required autofocus>
    <input name="next" type="hidden" value="{target}">
    <button>Log in</button>
    <p role="alert">{fault}</p>
  </form>
</main>
"""


def _target(given: str) -> str:
    return given if _OWN_PATH.fullmatch(given) else "/"


def _form(target: str, fault: str = "") -> Response:
    return HTMLResponse(_PAGE.format(target=escape(target), fault=fault), 401 if fault else 200, _HEADERS)


@router.get("/login")
async def login_page(state: InjectedState, request: Request) -> Response:
    target = _target(request.query_params.get("next", "/"))
    return _form(target) if state.settings.secrets.read_token else RedirectResponse(target, 303)


@router.post("/login")
async def log_in(state: InjectedState, request: Request) -> Response:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _FORM_BYTES:
            return Response(status_code=413)
    form = dict(parse_qsl(body.decode(errors="replace")))
    target = _target(form.get("next", "/"))
    session = state.access.log_in(form.get("token", ""), state.clock())
    if session is None:
        state.metrics.refused.labels("unauthenticated").inc()
        return _form(target, "That is not the read token.")
    response = RedirectResponse(target, 303)
    # The Origin shows TLS even where a proxy terminates it.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/logout")
async def log_out() -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response

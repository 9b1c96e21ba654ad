"""Runs before every route. It checks tokens, and also `Origin` and `Host`: any web page can post to a loopback port,
or point a name of its own at it.
"""

import asyncio
import ipaddress
import re
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade._shared.collector_address import is_loopback
from tracegrade_collector.common.principals import ANYONE, Denied, Forbidden, Principal, Right
from tracegrade_collector.ingest.http_receiver import INGEST_PATHS, refusal_response
from tracegrade_collector.ingest.refusals import RETRY_SECONDS, refusal_of
from tracegrade_collector.web.app_state import AppState
from tracegrade_collector.web.auditing import address_of
from tracegrade_collector.web.pages.login import cookie_name

_OPEN = {"/healthz", "/ping", "/sql/ping", "/login", "/logout", "/favicon.ico"}
_READS_BY_POST = {"/sql", "/sql/", "/api/topics/coverage"}
_ADMIN = ("/api/delete", "/api/restore", "/api/backup/access", "/api/tokens", "/api/audit")
_NEVER_NARROWED = ("/sql", "/metrics", "/api/backup", "/api/restore", "/api/rescore", "/api/suite")
_REVIEWING = {"/api/reviews", "/api/reviews.csv", "/api/review-queues"}


def right_needed(method: str, path: str) -> Right | None:
    """A new route is protected by default: a GET takes the right to read, and anything else that to ingest."""
    if path in _OPEN or path.startswith("/static/"):
        return None
    if path.startswith(_ADMIN):
        return "admin"
    if method in ("GET", "HEAD") or path in _READS_BY_POST:
        return "read"
    return "review" if path in _REVIEWING else "ingest"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _challenge(scope: Scope, denied: Denied) -> Response:
    headers, lacks_token = Headers(scope=scope), denied.http_status == 401
    is_page = scope["method"] == "GET" and "text/html" in headers.get("accept", "")
    response: Response = JSONResponse({"detail": str(denied)}, denied.http_status)
    if scope["path"] in INGEST_PATHS:
        response = refusal_response(refusal_of(denied), headers.get("content-type", ""))
    elif lacks_token and is_page and right_needed("GET", scope["path"]) == "read":
        target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        response = RedirectResponse(f"/login?next={quote(target, safe='')}", 303)
    if lacks_token:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif not isinstance(denied, Forbidden):
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


class Guard:
    def __init__(self, app: ASGIApp, state: AppState) -> None:
        self._app = app
        self._metrics, self._access, self._refusals = state.metrics, state.access, state.intake.refusals
        self._limits = state.config.collector.limits
        named = state.config.collector.allowed_hosts
        self._hosts = {"localhost", "host.docker.internal", state.settings.host, *map(str.lower, named)}
        # Beyond loopback we cannot know our own names unless we are told them.
        self._any_host = not named and not is_loopback(state.settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            if fault := self._fault(scope):
                raise Forbidden(fault)
            scope["user"] = await self._principal(Request(scope))
        except Denied as denied:
            self._metrics.refused.labels(denied.reason).inc()
            if scope["method"] == "POST" and scope["path"] in INGEST_PATHS:
                self._refusals.note(refusal_of(denied))
            return await _challenge(scope, denied)(scope, receive, send)
        await self._app(scope, receive if scope["path"] in INGEST_PATHS else self._bounded(receive), send)

    async def _principal(self, request: Request) -> Principal:
        headers, path = request.headers, request.scope["path"]
        if (right := right_needed(request.method, path)) is None:
            return ANYONE
        # A cookie may write only where the browser has named the page that asks, which `_fault` found to be ours.
        by_cookie = right == "read" or (right == "review" and "origin" in headers)
        session = request.cookies.get(cookie_name(request), "") if by_cookie else ""
        principal = await self._access.authorize(right, headers.items(), address_of(request), session)
        if principal.narrowing and path.startswith(_NEVER_NARROWED):
            raise Forbidden(f"this covers the whole collector, and the token is narrowed to {principal.narrowing}")
        return principal

    def _fault(self, scope: Scope) -> str | None:
        headers, path = Headers(scope=scope), scope["path"]
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host:
            return "requests from another site's pages are refused"
        is_link = scope["method"] in ("GET", "HEAD") and not path.startswith("/sql")
        if not is_link and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return "requests from another site's pages are refused"
        if origin is None and (path in INGEST_PATHS or path == "/healthz"):
            return None  # a browser's POST always has an Origin
        name = re.sub(r":\d+$", "", host).strip("[]")
        if self._any_host or name in self._hosts or _is_address(name):
            return None
        return f"the Host {name[:100]!r} is not ours; to use it, add it to collector.allowed_hosts"

    def _bounded(self, receive: Receive) -> Receive:
        size, whole = 0, False
        deadline = asyncio.get_running_loop().time() + self._limits.read_seconds

        async def bounded() -> Message:
            nonlocal size, whole
            try:
                async with asyncio.timeout_at(None if whole else deadline):
                    message = await receive()
            except TimeoutError:
                self._metrics.refused.labels("too_slow").inc()
                raise HTTPException(408, "the body did not arrive in time", {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            whole = not message.get("more_body")
            if size > self._limits.request_bytes:
                self._metrics.refused.labels("too_large").inc()
                raise HTTPException(413, f"the request is larger than {self._limits.request_bytes:,} bytes")
            return message

        return bounded

"""Runs before every route. It checks tokens, and also `Origin` and `Host`: any web page can post to a loopback port,
or point a name of its own at it.
"""

import asyncio
import ipaddress
import re
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade._shared.collector_address import is_loopback
from tracegrade_collector.common.access import Right
from tracegrade_collector.ingest.http_receiver import INGEST_PATHS, refusal_response
from tracegrade_collector.ingest.refusals import Unauthenticated
from tracegrade_collector.web.app_state import AppState
from tracegrade_collector.web.pages.login import COOKIE

_OPEN = {"/healthz", "/ping", "/sql/ping", "/login", "/logout", "/favicon.ico"}
_READS_BY_POST = {"/sql", "/sql/", "/api/topics/coverage"}
_ADMIN = ("/api/delete", "/api/restore")
_REVIEWING = {"/api/reviews", "/api/reviews.csv", "/api/review-queues"}


def right_needed(method: str, path: str) -> Right | None:
    """A new route is protected by default: a GET takes the read token, and anything else the ingest token."""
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


class Guard:
    def __init__(self, app: ASGIApp, state: AppState) -> None:
        self._app = app
        self._metrics, self._access, self._clock = state.metrics, state.access, state.clock
        self._limits = state.config.collector.limits
        named = state.config.collector.allowed_hosts
        self._hosts = {"localhost", "host.docker.internal", state.settings.host, *map(str.lower, named)}
        # Beyond loopback we cannot know our own names unless we are told them.
        self._any_host = not named and not is_loopback(state.settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (fault := self._fault(scope)):
            self._metrics.refused.labels("forbidden").inc()
            await JSONResponse({"detail": fault}, 403)(scope, receive, send)
        elif scope["type"] == "http" and (challenge := self._challenge(scope)):
            self._metrics.refused.labels(Unauthenticated.reason).inc()
            challenge.headers["WWW-Authenticate"] = "Bearer"
            await challenge(scope, receive, send)
        else:
            await self._app(scope, receive if scope.get("path") in INGEST_PATHS else self._bounded(receive), send)

    def _challenge(self, scope: Scope) -> Response | None:
        """The reply to a request that lacks its token."""
        headers, path = Headers(scope=scope), scope["path"]
        right = right_needed(scope["method"], path)
        if right is None or (refusal := self._access.refusal(right, headers.items())) is None:
            return None
        # A cookie may write only where the browser has named the page that asks, which `_fault` found to be ours.
        if right == "read" or (right == "review" and "origin" in headers):
            if self._access.is_session(cookie_parser(headers.get("cookie", "")).get(COOKIE, ""), self._clock()):
                return None
            if scope["method"] == "GET" and "text/html" in headers.get("accept", ""):
                target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
                return RedirectResponse(f"/login?next={quote(target, safe='')}", 303)
        if path in INGEST_PATHS:
            return refusal_response(Unauthenticated(refusal), headers.get("content-type", ""))
        return JSONResponse({"detail": refusal}, 401)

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

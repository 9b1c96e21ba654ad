"""Who may do what. A token that is not set is not asked for."""

import base64
import hmac
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Literal

from tracegrade._shared.collector_address import SECOND_TOKEN_HEADER
from tracegrade_collector.common.settings import Secrets

Right = Literal["ingest", "read", "review", "admin"]
SESSION_SECONDS = 7 * 86400

_PLAIN_HEADERS = ("x-clickhouse-key", SECOND_TOKEN_HEADER)


class Access:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def refusal(self, right: Right, headers: Iterable[tuple[str, str]]) -> str | None:
        """Why these headers, with names in lower case, do not give that right. None if they do."""
        ingest, read, admin = self._secrets.ingest_token, self._secrets.read_token, self._secrets.admin_token
        if right == "review":
            if admin and _holds(_offered(headers := list(headers)), admin):
                return None
            right = "ingest" if ingest else "read"
        if right != "admin":
            token = ingest if right == "ingest" else read
            if not token or _holds(_offered(headers), token):
                return None
            return f"this needs the {right} token (TRACEGRADE_{right.upper()}_TOKEN), sent as 'Authorization: Bearer'"
        offered = list(_offered(headers))
        if admin:
            return None if _holds(offered, admin) else "this needs the admin token (TRACEGRADE_ADMIN_TOKEN)"
        if bool(ingest) != bool(read):
            return "this needs the collector to have TRACEGRADE_ADMIN_TOKEN, or both an ingest and a read token"
        if not ingest or (_holds(offered, ingest) & _holds(offered, read)):
            return None
        return "this needs both TRACEGRADE_INGEST_TOKEN and TRACEGRADE_READ_TOKEN"

    def log_in(self, token: str, now: float) -> str | None:
        """A session for the holder of the read token. It is signed, not stored, so every collector knows it."""
        return self._session(int(now) + SESSION_SECONDS) if _holds([token], self._secrets.read_token) else None

    def is_session(self, session: str, now: float) -> bool:
        try:
            ends = int(session.partition(".")[0][:20])
        except ValueError:
            return False
        return _holds([session], self._session(ends)) and now < ends

    def _session(self, ends: int) -> str:
        return f"{ends}.{hmac.digest(self._secrets.read_token.encode(), b'session %d' % ends, 'sha256').hex()}"


def _offered(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in headers:
        if name in _PLAIN_HEADERS:
            yield value
        elif name == "authorization":
            scheme, _, credentials = value.strip().partition(" ")
            if scheme.lower() == "bearer":
                yield credentials
            elif scheme.lower() == "basic":
                with suppress(ValueError):
                    yield base64.b64decode(credentials).decode().partition(":")[2]


def _holds(offered: Iterable[str], token: str) -> bool:
    """Digests are compared, so that timing does not reveal even the token's length."""
    wanted = sha256(token.encode()).digest()
    return any(hmac.compare_digest(sha256(each.strip().encode(errors="replace")).digest(), wanted) for each in offered)

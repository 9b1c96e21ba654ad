"""Named tokens, and a collector's copy of them, which spares each request a query."""

import asyncio
import hmac
import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from tracegrade_collector.common.principals import Right, Undecided

logger = logging.getLogger(__name__)

PREFIX = "tgk_"
REFRESH_SECONDS = 1.0
TRUSTED_SECONDS = 5.0  # how long a copy is used while the store does not answer
WAIT_SECONDS = 2.5


def new_secret() -> str:
    return PREFIX + secrets.token_hex(32)


def digest_of(secret: str) -> str:
    """A fast hash will do: the secrets are random, and too long to be searched for."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def login_secret(secret: str) -> str:
    """What a browser holds in the token's place. Neither the token nor this follows from what is stored."""
    return hmac.digest(secret.encode(errors="replace"), b"login", "sha256").hex()


@dataclass(frozen=True, kw_only=True)
class NamedToken:
    """Times are Unix seconds, and 0 is never."""

    digest: str
    login_digest: str
    name: str
    role: Right
    tenant: str = ""
    service: str = ""
    created_by: str = ""
    created_at: int = 0
    expires_at: int = 0
    revoked_at: int = 0

    def state(self, now: float) -> Literal["active", "expired", "revoked"]:
        return "revoked" if self.revoked_at else "expired" if 0 < self.expires_at <= now else "active"


class KnownTokens:
    """`shared` says that other collectors can change the store's tokens, which are then read again every second."""

    def __init__(self, load: Callable[[], Sequence[NamedToken]], shared: bool = False) -> None:
        self._load, self._shared = load, shared
        self._lock, self._closing = threading.Lock(), threading.Event()
        self.refresh()
        if shared:
            threading.Thread(target=self._keep_fresh, name="tracegrade-tokens", daemon=True).start()

    def refresh(self) -> None:
        with self._lock:
            began, tokens = time.monotonic(), self._load()
            self.by_digest = {token.digest: token for token in tokens}
            self.by_login = {token.login_digest: token for token in tokens}
            # Revoked ones count too, or revoking the last token would let its holder in without one.
            self.protected: set[Right] = {right for token in tokens for right in _protects(token)}
            self._read_at = began

    async def confirm(self, is_known: bool) -> None:
        """Waits for a copy that is recent or, for a token that may just have been made elsewhere, newer than now."""
        now = time.monotonic()
        while self._shared and self._read_at < now - (TRUSTED_SECONDS if is_known else 0):
            if time.monotonic() > now + WAIT_SECONDS:
                raise Undecided("the token cannot be checked while the store does not answer; try again")
            await asyncio.sleep(0.05)

    def close(self) -> None:
        self._closing.set()

    def _keep_fresh(self) -> None:
        failing = False
        while not self._closing.wait(REFRESH_SECONDS):
            try:
                self.refresh()
                failing = False
            except Exception as error:
                if self.by_digest and not (failing or self._closing.is_set()):
                    logger.error("cannot read the named tokens, so their holders are told to retry: %.300s", error)
                failing = True


def _protects(token: NamedToken) -> set[Right]:
    """The rights that must need a token, if this one's limits are to mean anything."""
    sends = token.role == "ingest" or (token.role == "admin" and bool(token.tenant or token.service))
    return {"read", "review", "admin", "ingest"} if sends else {"read", "review", "admin"}

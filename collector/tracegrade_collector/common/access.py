"""Who may do what. A right is open to all until a token in the environment, or a named one, protects it."""

import base64
import hmac
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from tracegrade._shared.collector_address import SECOND_TOKEN_HEADER
from tracegrade_collector.common.guesses import Guesses
from tracegrade_collector.common.named_tokens import PREFIX, KnownTokens, NamedToken, digest_of, login_secret
from tracegrade_collector.common.principals import (
    ANYONE,
    ROLE_RIGHTS,
    Denied,
    Forbidden,
    Narrowing,
    Principal,
    Right,
)
from tracegrade_collector.common.settings import Secrets

SESSION_SECONDS = 7 * 86400

_PLAIN_HEADERS = ("x-clickhouse-key", SECOND_TOKEN_HEADER)
_MOST_OFFERED = 3  # or one request could try hundreds
_IN_BROWSER = ROLE_RIGHTS["review"]


class Access:
    def __init__(self, secrets: Secrets, tokens: KnownTokens, clock: Callable[[], float]) -> None:
        self.tokens, self._clock = tokens, clock
        self._read_token = secrets.read_token
        given: dict[Right, str] = {
            "ingest": secrets.ingest_token,
            "read": secrets.read_token,
            "admin": secrets.admin_token,
        }
        # Digests are looked up, so that timing reveals nothing of a token.
        self._environment = {digest_of(token): role for role, token in given.items() if token}
        self._set = set(self._environment.values())
        self._guesses = Guesses()

    async def authorize(
        self, right: Right, headers: Iterable[tuple[str, str]], address: str, session: str = ""
    ) -> Principal:
        """The headers' names are in lower case. Raises Denied."""
        offered = list(islice(filter(None, (each.strip() for each in _offered(headers))), _MOST_OFFERED))
        held = {role for each in offered if (role := self._environment.get(digest_of(each)))}
        named = [token for each in offered if (token := await self._named(each, address))]
        # Tokens are never added up. A named one comes first, so that a wider one beside it does not undo its limits.
        for token in named:
            if token.state(self._clock()) == "active" and right in ROLE_RIGHTS[token.role]:
                return self._holder(token)
        if held and self._allows(right, held):
            return Principal(" + ".join(f"${_variable(role)}" for role in sorted(held)), frozenset({right}))
        if named:
            raise self._refusal(named[0], f"this needs the role {right}")
        if session and right in _IN_BROWSER and (principal := await self._logged_in(session)):
            if right in principal.rights:
                return principal
            raise Forbidden(f"the token {principal.name!r} may read, but not review")
        if self.is_open(right):
            return replace(ANYONE, rights=frozenset(filter(self.is_open, ROLE_RIGHTS)))
        for guess in offered:
            if digest_of(guess) not in self._environment:
                await self._guesses.slow_down(address, guess)
        raise Denied(self._needed(right))

    def is_open(self, right: Right) -> bool:
        return right not in self.tokens.protected and self._allows(right, set())

    def has_administrator(self) -> bool:
        """Whether the environment's tokens can manage named ones."""
        return bool(self._set) and self._allows("admin", self._set)

    async def log_in(self, secret: str, address: str) -> tuple[str, int]:
        """A session, and how many seconds it lasts. It is signed, not stored, so every collector knows it."""
        secret, now = secret.strip(), int(self._clock())
        ends = now + SESSION_SECONDS
        if self._environment.get(digest_of(secret)) == "read":
            return f"{ends}.{_signature(self._read_token, ends)}", SESSION_SECONDS
        if (token := await self._named(secret, address)) is None:
            await self._guesses.slow_down(address, secret)
            raise Denied("that is not a token that may read")
        if token.state(now) != "active" or "read" not in ROLE_RIGHTS[token.role]:
            raise self._refusal(token, "the pages need the role read, review or admin")
        ends = min(ends, token.expires_at or ends)
        return f"{ends}.{_signature(token.digest, ends)}.{login_secret(secret)}", ends - now

    async def _logged_in(self, session: str) -> Principal | None:
        until, signature, secret, *_ = (*session.split("."), "", "")
        if not (until.isdecimal() and len(until) < 20 and self._clock() < int(until)):
            return None
        key, principal = self._read_token, Principal(f"${_variable('read')}", _IN_BROWSER)
        if secret:
            await self.tokens.confirm(is_known=True)
            token = self.tokens.by_login.get(digest_of(secret))
            if token is None or token.state(self._clock()) != "active":
                return None
            key, principal = token.digest, self._holder(token)
        if key and hmac.compare_digest(digest_of(signature), digest_of(_signature(key, int(until)))):
            return replace(principal, rights=principal.rights & _IN_BROWSER, is_logged_in=True)
        return None

    async def _named(self, secret: str, address: str) -> NamedToken | None:
        if not secret.startswith(PREFIX):
            return None
        digest = digest_of(secret)
        if digest in self.tokens.by_digest:
            await self.tokens.confirm(is_known=True)
        else:
            async with self._guesses.waiting(address):
                await self.tokens.confirm(is_known=False)
        return self.tokens.by_digest.get(digest)

    def _holder(self, token: NamedToken) -> Principal:
        narrowing = Narrowing(token.tenant, token.service)
        return Principal(token.name, ROLE_RIGHTS[token.role], narrowing, token.role, expires_at=token.expires_at)

    def _refusal(self, token: NamedToken, need: str) -> Denied:
        if (state := token.state(self._clock())) != "active":
            return Denied(f"the token {token.name!r} {'has expired' if state == 'expired' else 'was revoked'}")
        return Forbidden(f"the token {token.name!r} has the role {token.role}, and {need}")

    def _allows(self, right: Right, held: set[Right]) -> bool:
        """Whether those of the environment's tokens give that right."""
        if right == "review":
            return "admin" in held or self._allows("ingest" if "ingest" in self._set else "read", held)
        if right in self._set:
            return right in held
        if right == "admin" and self._set:
            return held >= {"ingest", "read"}
        return right not in self.tokens.protected

    def _needed(self, right: Right) -> str:
        asked = ("ingest" if "ingest" in self._set else "read") if right == "review" else right
        if asked in self._set:
            return f"this needs the {asked} token ({_variable(asked)}) or a named one, sent as a bearer token"
        if right == "admin" and self.has_administrator():
            return "this needs both TRACEGRADE_INGEST_TOKEN and TRACEGRADE_READ_TOKEN, or a named admin token"
        if self.tokens.protected:
            return f"this needs a named token with the role {right}, sent as a bearer token"
        return "this needs the collector to have TRACEGRADE_ADMIN_TOKEN, or both an ingest and a read token"


def _variable(role: str) -> str:
    return f"TRACEGRADE_{role.upper()}_TOKEN"


def _signature(key: str, ends: int) -> str:
    return hmac.digest(key.encode(), b"session %d" % ends, "sha256").hex()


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

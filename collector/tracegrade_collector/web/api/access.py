"""Named tokens and the audit log."""

import re
import threading
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, field_validator

from tracegrade_collector.common.named_tokens import NamedToken, digest_of, login_secret, new_secret
from tracegrade_collector.common.principals import ROLE_RIGHTS, Forbidden, Narrowing, Right
from tracegrade_collector.common.time_parsing import parse_end
from tracegrade_collector.store.access.audit import AuditEntry, list_entries
from tracegrade_collector.store.access.tokens import load_tokens, save_token
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.scope import Moment, period_of
from tracegrade_collector.web.app_state import AppState, InjectedState
from tracegrade_collector.web.auditing import InjectedAudit

router = APIRouter(tags=["access"], responses=FAULTS)

Name = Annotated[str, Field(min_length=1, max_length=200)]
_changing = threading.Lock()


class WantedToken(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: Annotated[str, Field(max_length=100)]
    role: Right
    tenant: Name | None = None
    service: Name | None = None
    expires: Annotated[Name | None, Field(description="An age such as 90d, or an ISO 8601 time")] = None

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .@+'-]*", name):
            raise ValueError("begin with a letter or a digit, and use only those, spaces and . @ + ' - _")
        return name


class CreatedToken(BaseModel):
    name: str
    token: str = Field(description="It is not stored, and cannot be shown again")
    now_protected: list[Right] = Field(description="The rights that needed no token until this one was made")


class ListedToken(BaseModel):
    name: str
    role: Right
    tenant: str | None
    service: str | None
    state: Literal["active", "expired", "revoked"]
    created_by: str
    created_at: datetime | None
    expires_at: datetime | None
    revoked_at: datetime | None


@router.post("/api/tokens")
def create_token(state: InjectedState, audit: InjectedAudit, wanted: WantedToken, response: Response) -> CreatedToken:
    """A token is never wider, and never lasts longer, than the one that makes it."""
    secret, narrowing = new_secret(), _narrowing(state, wanted)
    token = NamedToken(
        digest=digest_of(secret),
        login_digest=digest_of(login_secret(secret)),
        name=wanted.name,
        role=wanted.role,
        tenant=narrowing.tenant,
        service=narrowing.service,
        created_by=state.principal.name,
        created_at=int(state.clock()),
        expires_at=_expiry(state, wanted.expires),
    )
    with _changing:
        _check_room(state, token)
        were_open = list(filter(state.access.is_open, ROLE_RIGHTS))
        save_token(state.whole_store, token)
        audit.record("token create", f"{token.name}: {token.role}{f' for {narrowing}' if narrowing else ''}")
        state.access.tokens.refresh()
    response.headers["Cache-Control"] = "no-store"
    closed = [right for right in were_open if not state.access.is_open(right)]
    return CreatedToken(name=token.name, token=secret, now_protected=closed)


def _narrowing(state: AppState, wanted: WantedToken) -> Narrowing:
    own, masker = state.principal.narrowing, state.intake.masker
    asked = Narrowing(wanted.tenant or "", wanted.service or "")
    asked = Narrowing(*map(masker.mask, asked)) if masker else asked  # as the runs have it
    if any(mine and theirs and mine != theirs for mine, theirs in zip(own, asked, strict=True)):
        raise Forbidden(f"this token can make tokens only for {own}")
    return Narrowing(own.tenant or asked.tenant, own.service or asked.service)


def _expiry(state: AppState, expires: str | None) -> int:
    try:
        asked = parse_end(expires, state.clock()) if expires else 0
    except ValueError as error:
        raise HTTPException(400, f"expires: {error}") from error
    return min(filter(None, (asked, state.principal.expires_at)), default=0)


def _check_room(state: AppState, new: NamedToken) -> None:
    stored = load_tokens(state.whole_store)
    if not (stored or state.access.has_administrator()) and (new.role != "admin" or new.tenant or new.service):
        raise HTTPException(
            409,
            "this collector asks for no token yet, and will once it has a named one. So that you keep your access,"
            " first make one that is not narrowed, with: tracegrade token create NAME --role admin",
        )
    visible = {token.digest for token in load_tokens(state.database)}
    for token in stored:  # reviews carry the name, so a narrowed administrator cannot take over anyone else's
        in_use = token.state(state.clock()) == "active" or token.digest not in visible
        if in_use and token.name.lower() == new.name.lower():
            raise HTTPException(409, f"the name {new.name!r} is taken. Revoke that token, or choose another name")


@router.get("/api/tokens")
def tokens(state: InjectedState) -> dict[str, list[ListedToken]]:
    """Oldest first, with those that have expired or were revoked."""

    def listed(token: NamedToken) -> ListedToken:
        created, expires, revoked = (
            datetime.fromtimestamp(at, UTC) if at else None
            for at in (token.created_at, token.expires_at, token.revoked_at)
        )
        return ListedToken(
            name=token.name,
            role=token.role,
            tenant=token.tenant or None,
            service=token.service or None,
            state=token.state(state.clock()),
            created_by=token.created_by,
            created_at=created,
            expires_at=expires,
            revoked_at=revoked,
        )

    return {"tokens": list(map(listed, load_tokens(state.database)))}


@router.delete("/api/tokens")
def revoke_token(state: InjectedState, audit: InjectedAudit, name: Name) -> dict[str, int]:
    """It also ends the logins that were made with the token. Revoking it again changes nothing."""
    with _changing:
        named = [token for token in load_tokens(state.database) if token.name.lower() == name.strip().lower()]
        if not named:
            raise HTTPException(404, f"there is no token {name!r}")
        unrevoked = [token for token in named if not token.revoked_at]
        for token in unrevoked:
            save_token(state.whole_store, replace(token, revoked_at=int(state.clock())))
            audit.record("token revoke", token.name)
        state.access.tokens.refresh()
    return {"revoked": len(unrevoked)}


@router.get("/api/audit")
def audit_log(
    state: InjectedState,
    since: Moment = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> dict[str, list[AuditEntry]]:
    """Who deleted, restored or exported something, or made or revoked a token. Newest first."""
    return {"entries": list_entries(state.database, period_of(state, since, None)[0] or 0, limit, offset)}

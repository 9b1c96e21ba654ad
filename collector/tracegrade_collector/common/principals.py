"""Who a request is from, and what of the store it may see."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tracegrade._shared.errors import TracegradeError

Right = Literal["ingest", "read", "review", "admin"]
ROLE_RIGHTS: dict[Right, frozenset[Right]] = {
    "read": frozenset({"read"}),
    "review": frozenset({"read", "review"}),
    "ingest": frozenset({"ingest"}),
    "admin": frozenset({"ingest", "read", "review", "admin"}),
}


class Narrowing(NamedTuple):
    """An empty name stands for all."""

    tenant: str = ""
    service: str = ""

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        return " and ".join(f"the {kind} {name!r}" for kind, name in self._asdict().items() if name)


@dataclass(frozen=True)
class Principal:
    name: str
    rights: frozenset[Right] = frozenset()
    narrowing: Narrowing = field(default_factory=Narrowing)
    role: Right | None = None  # of its named token. A login has fewer rights than that
    is_logged_in: bool = False
    expires_at: int = 0

    @property
    def is_named(self) -> bool:
        return self.role is not None


ANYONE = Principal("(anyone)")


class Denied(TracegradeError):
    """The request has no valid token."""

    http_status = 401
    reason = "unauthenticated"


class Forbidden(Denied):
    """Its token is valid, and does not allow this."""

    http_status = 403
    reason = "forbidden"


class Throttled(Denied):
    http_status = 429
    reason = "guessing"


class Undecided(Denied):
    """Whether its token is valid cannot be known now, so it should try again."""

    http_status = 503
    reason = "unavailable"

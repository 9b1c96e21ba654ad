"""Who deleted, restored or exported something, or made or revoked a token."""

from typing import Annotated, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_collector.store.engine.database import Database, instant

Action = Literal["delete", "restore", "backup", "export", "token create", "token revoke"]


class AuditEntry(TypedDict):
    time: str
    actor: Annotated[str, Field(description="A token's name, the variables of the environment's tokens, or (anyone)")]
    action: Action
    detail: str
    address: Annotated[str, Field(description="Where the request came from")]
    tenant: Annotated[str, Field(description="What the actor's token is narrowed to, or empty")]
    service: str


def add_entry(database: Database, entry: AuditEntry) -> None:
    database.insert_records("audit_log", [entry])


def list_entries(database: Database, since_ms: int, limit: int, offset: int) -> list[AuditEntry]:
    """Newest first."""
    rows = database.records(
        f"""SELECT * FROM audit_log FINAL WHERE time >= {instant(since_ms)}
        ORDER BY time DESC LIMIT {limit} OFFSET {offset}"""
    )
    return cast(list[AuditEntry], rows)

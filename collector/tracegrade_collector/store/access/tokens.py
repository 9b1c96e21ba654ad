"""The named tokens, as they are stored."""

from dataclasses import asdict

from tracegrade_collector.common.named_tokens import NamedToken
from tracegrade_collector.store.engine.database import Database


def load_tokens(database: Database) -> list[NamedToken]:
    """Also those that have expired or were revoked, oldest first."""
    rows = database.records("SELECT * FROM access_tokens ORDER BY created_at, name, revoked_at")
    return list({row["digest"]: NamedToken(**row) for row in rows}.values())


def save_token(database: Database, token: NamedToken) -> None:
    database.insert_records("access_tokens", [asdict(token)])

"""What `tracegrade serve` takes as flags and from the environment."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple, Self

from tracegrade._shared.collector_address import is_loopback, secret_from_environment
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.named_tokens import PREFIX

ROLES = frozenset({"receiver", "scorer", "web"})


class Shard(NamedTuple):
    """The share of the scoring that one collector does."""

    number: int = 0
    of: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise TracegradeError("--shard: expected I/N with I counted from 0, such as 0/2 and 1/2")
        return cls(int(match[1]), int(match[2]))

    def owns(self, route: int) -> bool:
        return route % self.of == self.number

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass(frozen=True, repr=False)
class Secrets:
    """Each comes from `TRACEGRADE_<NAME>` and from no flag, which anyone could read in the list of processes."""

    ingest_token: str = ""
    read_token: str = ""
    admin_token: str = ""
    mask_key: str = ""

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**{each.name: secret_from_environment(f"TRACEGRADE_{each.name.upper()}") for each in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A port of 0 means any free one. With `clickhouse`, `data` is not used."""

    data: Path = Path("tracegrade-data")
    clickhouse: str | None = field(default=None, repr=False)
    cluster: str | None = None
    otel_table: str | None = None
    roles: frozenset[str] = ROLES
    shard: Shard = field(default_factory=Shard)
    host: str = "127.0.0.1"
    grpc_port: int = 4317
    http_port: int = 4318
    tls_cert: Path | None = None
    tls_key: Path | None = None
    secrets: Secrets = field(default_factory=Secrets)
    allow_unauthenticated: bool = False
    sample: float = 1.0
    settle: float = 10.0
    abandon: float = 600.0
    workers: int | None = None  # None goes by the cores
    suite: Path | None = None

    def check(self) -> None:
        """Refuses settings that conflict."""
        if unknown := self.roles - ROLES:
            raise TracegradeError(f"--role: there is no role {min(unknown)!r}. Use receiver, scorer or web")
        shared = {
            "--cluster": self.cluster,
            "--otel-table": self.otel_table,
            "--role": self.roles != ROLES,
            "--shard": self.shard.of > 1,
        }
        for flag, given in shared.items():
            if given and not self.clickhouse:
                raise TracegradeError(f"{flag} needs --clickhouse URL: the embedded engine serves one collector")
        if self.shard.of > 1 and "scorer" not in self.roles:
            raise TracegradeError("--shard divides the scoring, so it needs the role scorer")
        if self.tls_key and not self.tls_cert:
            raise TracegradeError("--tls-key needs --tls-cert")
        tokens = list(filter(None, (self.secrets.ingest_token, self.secrets.read_token, self.secrets.admin_token)))
        if len(set(tokens)) < len(tokens):
            raise TracegradeError("the ingest, read and admin tokens must differ, or one would do another's work")
        if any(token.startswith(PREFIX) for token in tokens):
            raise TracegradeError(
                "a TRACEGRADE_*_TOKEN holds a named token, which would lose its limits as one of the collector's own."
                " Unset it for 'tracegrade serve': named tokens are read from the store"
            )

    def check_exposure(self, address: str) -> None:
        """`address` is what `host` resolved to."""
        needed = {"INGEST": self.secrets.ingest_token, "READ": self.secrets.read_token}
        missing = [f"TRACEGRADE_{name}_TOKEN" for name, token in needed.items() if not token]
        if missing and not is_loopback(address) and not self.allow_unauthenticated:
            raise TracegradeError(
                f"--host {self.host} can be reached from other machines. Set {' and '.join(missing)},"
                " or give --allow-unauthenticated"
            )

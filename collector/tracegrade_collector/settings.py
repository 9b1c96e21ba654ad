"""What `tracegrade serve` takes as flags."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A port of 0 means any free one. With `clickhouse`, `data` is not used."""

    data: Path = Path("tracegrade-data")
    clickhouse: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    grpc_port: int = 4317
    http_port: int = 4318
    sample: float = 1.0
    settle: float = 10.0
    abandon: float = 600.0
    suite: Path | None = None

"""How to tell that the `server` extra is not installed, and what to say then."""

import sys

SERVER_MODULES = {"chdb", "clickhouse_connect", "fastapi", "grpc", "prometheus_client", "starlette", "uvicorn"}
SERVER_HINT = 'the collector is not installed. In a clone of Tracegrade, run: pip install ".[server]"'
NEWEST_FOR_ENGINE = (3, 14)  # pyproject.toml and the Makefile have the same bound


def engine_unsupported() -> str | None:
    """Why the `server` extra comes without the embedded engine here, if it does."""
    if sys.platform == "win32":
        return "the embedded engine (chdb) does not run on Windows. Use WSL"
    if sys.version_info[:2] > NEWEST_FOR_ENGINE:
        ours, newest = (".".join(map(str, version[:2])) for version in (sys.version_info, NEWEST_FOR_ENGINE))
        return f"the embedded engine (chdb) does not run on Python {ours}. Use Python 3.11 to {newest}"
    return None

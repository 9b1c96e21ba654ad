"""How to tell that the `server` extra is not installed, and what to say then."""

SERVER_MODULES = {"chdb", "clickhouse_connect", "fastapi", "grpc", "prometheus_client", "starlette", "uvicorn"}
SERVER_HINT = 'the collector is not installed. In a clone of Tracegrade, run: pip install ".[server]"'

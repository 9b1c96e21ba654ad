"""`tracegrade serve`."""

import logging
import math
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._errors import TracegradeError
from tracegrade_collector.settings import Settings


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"TRACEGRADE_{name.upper().replace('-', '_')}", help=meaning, **more)


def serve(
    data: Annotated[Path, _option("data", "The embedded engine's folder.")] = Settings.data,
    clickhouse: Annotated[
        str | None, _option("clickhouse", "Use a server instead: http(s)://USER:PASSWORD@HOST:PORT/DATABASE")
    ] = None,
    host: Annotated[str, _option("host", "The address to listen on.")] = Settings.host,
    grpc_port: Annotated[int, _option("grpc-port", "OTLP over gRPC.", min=0, max=65535)] = Settings.grpc_port,
    http_port: Annotated[
        int, _option("http-port", "OTLP, the API and the pages.", min=0, max=65535)
    ] = Settings.http_port,
    sample: Annotated[float, _option("sample", "The share of traces to score.", min=0, max=1)] = Settings.sample,
    settle: Annotated[float, _option("settle", "Quiet seconds before a trace is scored.", min=0)] = Settings.settle,
    abandon: Annotated[float, _option("abandon", "The same, for one with no root.", min=0)] = Settings.abandon,
    suite: Annotated[Path | None, _option("suite", "A golden suite to hold live runs against.", metavar="DIR")] = None,
    config: Annotated[Path | None, typer.Option(help="In place of ./tracegrade.toml.")] = None,
) -> None:
    """Receive OTLP spans, store them in ClickHouse and score them."""
    from tracegrade_collector.collector import Collector
    from tracegrade_scorers.config.loading import load_config

    if not math.isfinite(sample + settle + abandon):
        raise TracegradeError("--sample, --settle and --abandon must be finite numbers")
    settings = Settings(
        data=data,
        clickhouse=clickhouse,
        host=host,
        grpc_port=grpc_port,
        http_port=http_port,
        sample=sample,
        settle=settle,
        abandon=abandon,
        suite=suite,
    )
    logging.basicConfig(format="tracegrade: %(message)s")
    stop = threading.Event()
    with Collector(settings, load_config(config)) as running:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        store = "a ClickHouse server" if clickhouse else data
        print(f"Ready. HTTP: {running.url}  gRPC: {running.grpc_url}  Data: {store}", file=sys.stderr, flush=True)
        while not stop.wait(0.2):
            pass

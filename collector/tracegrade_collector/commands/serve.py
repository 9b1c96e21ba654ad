"""`tracegrade serve`."""

import math
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.settings import ROLES, Secrets, Settings, Shard
from tracegrade_scorers.gc_tuning import collect_garbage_less_often


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"TRACEGRADE_{name.upper().replace('-', '_')}", help=meaning, **more)


def serve(
    data: Annotated[Path, _option("data", "The embedded engine's folder.")] = Settings.data,
    clickhouse: Annotated[
        str | None, _option("clickhouse", "Use a server instead: http(s)://USER:PASSWORD@HOST:PORT/DATABASE")
    ] = None,
    cluster: Annotated[str | None, _option("cluster", "Spread the tables over this cluster.", metavar="NAME")] = None,
    otel_table: Annotated[
        str | None, _option("otel-table", "Also score this otel_traces table, in place.", metavar="DATABASE.TABLE")
    ] = None,
    role: Annotated[
        list[str] | None, _option("role", "Only be a receiver, scorer or web. May be repeated.", metavar="ROLE")
    ] = None,
    shard: Annotated[str, _option("shard", "Score this share of the traces, from 0/N.", metavar="I/N")] = "0/1",
    host: Annotated[str, _option("host", "The address to listen on.")] = Settings.host,
    grpc_port: Annotated[int, _option("grpc-port", "OTLP over gRPC.", min=0, max=65535)] = Settings.grpc_port,
    http_port: Annotated[
        int, _option("http-port", "OTLP, the API and the pages.", min=0, max=65535)
    ] = Settings.http_port,
    tls_cert: Annotated[Path | None, _option("tls-cert", "A PEM certificate chain: TLS on both ports.")] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "Its PEM key, unless that file holds it too.")] = None,
    allow_unauthenticated: Annotated[
        bool, _option("allow-unauthenticated", "Listen beyond loopback without tokens.")
    ] = False,
    sample: Annotated[float, _option("sample", "The share of traces to score.", min=0, max=1)] = Settings.sample,
    settle: Annotated[float, _option("settle", "Quiet seconds before a trace is scored.", min=0)] = Settings.settle,
    abandon: Annotated[float, _option("abandon", "The same, for one with no root.", min=0)] = Settings.abandon,
    suite: Annotated[Path | None, _option("suite", "A golden suite to hold live runs against.", metavar="DIR")] = None,
    config: Annotated[Path | None, typer.Option(help="In place of ./tracegrade.toml.")] = None,
) -> None:
    """Receive OTLP spans, store them in ClickHouse and score them.

    Tokens come from TRACEGRADE_INGEST_TOKEN and TRACEGRADE_READ_TOKEN.
    """
    collect_garbage_less_often()
    sys.setswitchinterval(0.0002)  # while a thread masks or parses JSON, each read of a socket waits this long
    from tracegrade_collector.common.redaction import Redactor
    from tracegrade_collector.server.startup import Collector
    from tracegrade_collector.store.admin.retention import describe
    from tracegrade_scorers.config.loading import load_config

    if not math.isfinite(sample + settle + abandon):
        raise TracegradeError("--sample, --settle and --abandon must be finite numbers")
    settings = Settings(
        data=data,
        clickhouse=clickhouse,
        cluster=cluster,
        otel_table=otel_table,
        roles=frozenset(",".join(role or ()).lower().replace(",", " ").split()) or ROLES,
        shard=Shard.parse(shard),
        host=host,
        grpc_port=grpc_port,
        http_port=http_port,
        tls_cert=tls_cert,
        tls_key=tls_key,
        secrets=Secrets.from_environment(),
        allow_unauthenticated=allow_unauthenticated,
        sample=sample,
        settle=settle,
        abandon=abandon,
        suite=suite,
    )
    redactor = Redactor(settings)
    redactor.install()
    stop = threading.Event()
    with ExitStack() as stack:
        try:
            running = stack.enter_context(Collector(settings, load_config(config)))
        except TracegradeError as error:
            raise TracegradeError(redactor.redact(str(error))) from None
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        store = "a ClickHouse server" if clickhouse else data
        ports = f"HTTP: {running.url}  gRPC: {running.grpc_url or 'off'}"
        print(f"Ready. {ports}  Data: {store}  Keeps: {describe(running.retention)}", file=sys.stderr, flush=True)
        while not stop.wait(0.2):
            pass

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
from tracegrade_collector.common.thread_switching import switch_threads_sooner
from tracegrade_scorers.gc_tuning import collect_garbage_less_often


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"TRACEGRADE_{name.upper().replace('-', '_')}", help=meaning, **more)


def serve(
    data: Annotated[Path, _option("data", "The folder in which the embedded database keeps its data.")] = Settings.data,
    clickhouse: Annotated[
        str | None,
        _option(
            "clickhouse", "Store on a ClickHouse server: http(s)://USER:PASSWORD@HOST:PORT/DATABASE", metavar="URL"
        ),
    ] = None,
    cluster: Annotated[
        str | None, _option("cluster", "Spread the tables over this ClickHouse cluster.", metavar="NAME")
    ] = None,
    otel_table: Annotated[
        str | None,
        _option(
            "otel-table", "Also score the spans in this existing table, without copying them.", metavar="DATABASE.TABLE"
        ),
    ] = None,
    role: Annotated[
        list[str] | None,
        _option("role", "Take on only this role: receiver, scorer or web. Repeatable.", metavar="ROLE"),
    ] = None,
    shard: Annotated[
        str, _option("shard", "Score only share I of N of the traces. I counts from 0.", metavar="I/N")
    ] = "0/1",
    host: Annotated[
        str, _option("host", "The address to listen on. Any other than loopback needs tokens.")
    ] = Settings.host,
    grpc_port: Annotated[
        int, _option("grpc-port", "The port for OTLP over gRPC. 0 picks a free one.", min=0, max=65535)
    ] = Settings.grpc_port,
    http_port: Annotated[
        int,
        _option(
            "http-port", "The port for OTLP over HTTP, the API and the pages. 0 picks a free one.", min=0, max=65535
        ),
    ] = Settings.http_port,
    tls_cert: Annotated[
        Path | None, _option("tls-cert", "Turn on TLS on both ports, with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[
        Path | None, _option("tls-key", "The certificate's PEM key, if it is in a separate file.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool, _option("allow-unauthenticated", "Allow a --host other than loopback without tokens.")
    ] = False,
    sample: Annotated[
        float, _option("sample", "The share of traces to score. All are stored.", min=0, max=1)
    ] = Settings.sample,
    settle: Annotated[
        float, _option("settle", "Score a trace after this many seconds without a new span.", min=0)
    ] = Settings.settle,
    abandon: Annotated[
        float, _option("abandon", "Wait this many seconds instead if the root span is missing.", min=0)
    ] = Settings.abandon,
    workers: Annotated[
        int | None,
        _option(
            "workers", "Grade a backlog in this many processes. The default is one a core, up to 4.", min=1, max=64
        ),
    ] = None,
    suite: Annotated[
        Path | None,
        _option("suite", "Compare live runs with the paths and thresholds of this golden suite.", metavar="DIR"),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="The config file, in place of ./tracegrade.toml.")] = None,
) -> None:
    """Receive OTLP spans, store them in ClickHouse and score them.

    It asks for the tokens in TRACEGRADE_INGEST_TOKEN and TRACEGRADE_READ_TOKEN, if they are set.
    """
    collect_garbage_less_often()
    switch_threads_sooner()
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
        workers=workers,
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

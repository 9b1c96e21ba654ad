"""`tracegrade demo`."""

import os
import signal
from importlib.util import find_spec
from typing import Annotated

import typer

from tracegrade._shared.server_extra import SERVER_MODULES


def demo(
    leave: Annotated[
        bool, typer.Option("--exit", help="Stop once the report is printed, instead of serving the pages.")
    ] = False,
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The gRPC port. The default is 4317, or a free one if that is taken."),
    ] = None,
    http_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The HTTP port. The default is 4318, or a free one if that is taken."),
    ] = None,
) -> None:
    """Show Tracegrade at work on an example agent, with no API key and no network."""
    _ignore_own_settings()
    from tracegrade_collector.demo.agent import GOOD
    from tracegrade_collector.demo.own_collector import own_collector
    from tracegrade_collector.demo.tour import Tour

    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"service.version={GOOD.version},deployment.environment.name=demo"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the collector is stopped with us
    if all(map(find_spec, SERVER_MODULES)):
        with own_collector(grpc_port, http_port) as url:
            Tour().with_collector(url, stay=not leave)
    else:
        Tour().in_memory()


def _ignore_own_settings() -> None:
    """The user's exporter, sampler and tokens are for their own agent; the demo's traffic must not follow them."""
    for name in [name for name in os.environ if name.startswith(("OTEL_", "TRACEGRADE_"))]:
        del os.environ[name]

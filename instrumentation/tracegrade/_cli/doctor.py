"""`tracegrade doctor`."""

from typing import Annotated

import typer

from tracegrade._shared.terminal import one_line


def doctor(
    url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The collector. Default: OTEL_EXPORTER_OTLP_ENDPOINT, TRACEGRADE_URL, or else 127.0.0.1:4318.",
        ),
    ] = None,
) -> None:
    """Say what is instrumented, whether the collector answers, and why spans are not becoming runs.

    Run it in the agent's environment. It exits with 1 if it finds a problem.
    """
    from tracegrade._cli import diagnosis

    healthy = True
    for title, findings in diagnosis.examine(url):
        print(title)
        for level, text in findings:
            print(f"  {level:<8}{one_line(text, 400)}", flush=True)
            healthy &= level != "problem"
    raise typer.Exit(0 if healthy else 1)

"""`tracegrade run`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.startup import startup_variables


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments, after --.")],
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="The service's name. Default: the script's name.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The collector. Default: OTEL_EXPORTER_OTLP_ENDPOINT, TRACEGRADE_URL, or else 127.0.0.1:4318.",
        ),
    ] = None,
) -> None:
    """Run a Python program with tracing on, without changing its code.

    For example: tracegrade run -- python agent.py
    """
    from tracegrade._export.destination import fallback_url, resolve
    from tracegrade._export.settings import check_limit_setting, read_content_settings

    url = url or fallback_url()
    # Refuse a bad setting now: the program itself would only run untraced.
    resolve("traces", url)
    read_content_settings()
    check_limit_setting()

    if command[0].endswith(".py") and Path(command[0]).is_file():
        command = [sys.executable, *command]
    program = shutil.which(command[0]) or shutil.which(command[0], path=Path(sys.executable).parent)
    if program is None:
        raise TracegradeError(f"there is no program '{command[0]}' to run")
    settings = {
        **startup_variables(),
        "OTEL_SERVICE_NAME": service,
        # Not OTEL_EXPORTER_OTLP_ENDPOINT, on which some frameworks start an exporter of their own, unmasked.
        "TRACEGRADE_RUN_ENDPOINT": url,
    }
    environment = os.environ | {name: value for name, value in settings.items() if value}
    try:
        if os.name == "nt":
            raise typer.Exit(subprocess.call([program, *command[1:]], env=environment))
        # The program takes this process over, so that signals and the exit code are its own.
        os.execve(program, [program, *command[1:]], environment)
    except OSError as error:
        raise TracegradeError(f"{program} could not be started: {error.strerror}") from error


vars(run)["context_settings"] = {"allow_interspersed_args": False}

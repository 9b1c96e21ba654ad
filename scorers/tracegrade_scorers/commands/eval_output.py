"""How `tracegrade eval` ends: what it prints, writes and stores, and its exit code."""

import json
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import PLAIN_SIGNS, for_encoding, printable
from tracegrade_scorers.gate.provenance import repeatable_command
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.gate.report_fields import Estimate, ReportData
from tracegrade_scorers.replay.agents.exits import supervise
from tracegrade_scorers.replay.collector_requests import public_address, store_eval
from tracegrade_scorers.reports.estimate_text import estimate_text
from tracegrade_scorers.reports.files import add_to_step_summary, report_json, write_reports
from tracegrade_scorers.reports.terminal import print_report, print_verdict


class EvalOutput:
    """Once it is made, all the agent's output goes to stderr, including that of C code, children and exit handlers."""

    def __init__(self, folder: Path, as_json: bool, url: str | None) -> None:
        self._folder, self._as_json, self._url = folder, as_json, url
        self._arguments = sys.argv[2:]  # the agent may change them
        self._give_exit_code: Callable[[int], None] | None = None
        sys.stdout.flush()
        self._stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=PLAIN_SIGNS)
        os.dup2(2, 1)

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """Wraps whatever runs the agent's code in this process."""
        self._give_exit_code = supervise()
        try:
            yield
        except (TracegradeError, KeyboardInterrupt) as error:
            self._exit_soon(2 if isinstance(error, TracegradeError) else 130)
            raise

    def end_with_estimate(self, estimate: Estimate) -> NoReturn:
        text = json.dumps({"estimate": estimate}, indent=1) if self._as_json else estimate_text(estimate)
        with suppress(BrokenPipeError), self._stdout:
            print(text, file=self._stdout)
        self._exit_soon(0)
        raise typer.Exit

    def end_with_report(self, report: Report) -> NoReturn:
        data, url = report.data, self._url
        data["command"] = repeatable_command(self._arguments)
        if url and data["agent"] and (address := public_address(url)):
            data["collector_url"] = address
        shown = write_reports(data, self._folder)
        add_to_step_summary(data)
        self._print(data)
        if url:
            try:
                store_eval(url, data, shown, self._folder)
            except TracegradeError as error:  # the verdict stands
                print(f"tracegrade: {printable(str(error))}", file=sys.stderr)
        self._exit_soon(report.exit_code)
        raise typer.Exit(report.exit_code)

    def _print(self, report: ReportData) -> None:
        console = Console(stderr=True) if self._as_json else Console(file=self._stdout)
        with console.capture() as screen:
            if self._as_json:
                print_verdict(report, console)
            else:
                print_report(report, console, self._folder / "report.html")
        with suppress(BrokenPipeError), self._stdout:  # `| head` must not change the exit code
            if self._as_json:
                self._stdout.buffer.write(report_json(report))
            console.file.write(for_encoding(re.sub(" +\n", "\n", screen.get()), console.encoding))

    def _exit_soon(self, code: int) -> None:
        """Python waits at exit for the threads that a hung agent left behind. They get two seconds."""
        if self._give_exit_code:
            self._give_exit_code(code)
        timer = threading.Timer(2, os._exit, [code])
        timer.daemon = True
        timer.start()

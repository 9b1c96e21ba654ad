"""`tracegrade diff`."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import URL_VARIABLE
from tracegrade_scorers.gate.report_fields import DEFAULT_FOLDER


def diff(
    a: Annotated[
        str, typer.Argument(metavar="A", help="A trace id or its start, a case of the eval, or a file with one run.")
    ],
    b: Annotated[
        str | None,
        typer.Argument(
            metavar="[B]", help="Another. Without it, the most similar run of A's case with the other result."
        ),
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help=f"The folder of the eval's report, in place of {DEFAULT_FOLDER}. Repeatable."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(envvar=URL_VARIABLE, help="Ask this collector for a trace that is in no such folder.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Also show the prompts and replies, and cut no text.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the runs and where they part as JSON.")] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The config file, in place of ./tracegrade.toml.")
    ] = None,
) -> None:
    """Lay two runs side by side, and mark the first step at which they part."""
    import json
    import sys

    from rich.console import Console

    from tracegrade_scorers.commands.run_finder import RunFinder
    from tracegrade_scorers.config.loading import load_config
    from tracegrade_scorers.reports.runs.comparison import compare_runs
    from tracegrade_scorers.reports.runs.terminal import print_runs

    finder = RunFinder(out or [], url, load_config(config))
    run = finder.find(a)
    other = finder.counterpart(run) if b is None else finder.find(b)
    if as_json:
        parting = None
        if other and (comparison := compare_runs(run, other)).parts_at is not None:
            row = comparison.rows[comparison.parts_at]
            steps = [cell and cell.step for cell in (row.left, row.right)]
            parting = {"difference": row.difference, "steps": steps, "summary": comparison.sentence}
        print(json.dumps({"runs": [run, other] if other else [run], "parting": parting}, indent=1))
        return
    console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 140)
    with console.capture() as screen:
        print_runs(console, run, other, full)
        if other is None and run["case"]:
            console.print(f"No run of this case {'failed' if run['passed'] else 'passed'}, so it is shown alone.")
    print("\n".join(map(str.rstrip, screen.get().splitlines())))

"""`tracegrade score`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable
from tracegrade_scorers.gc_tuning import collect_garbage_less_often

if TYPE_CHECKING:
    from tracegrade_scorers.checks.base import Check
    from tracegrade_scorers.model.graded import Graded


def score(
    files: Annotated[
        list[Path], typer.Argument(help="Trace files or folders, which are read together. - is standard input.")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print one run record per line, as JSON.")] = False,
    tasks: Annotated[bool, typer.Option("--tasks", help="Score the runs of one session as one conversation.")] = False,
    trace: Annotated[
        str | None, typer.Option(metavar="ID", help="Show only the run whose trace id starts with this.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The config file, in place of ./tracegrade.toml.")
    ] = None,
) -> None:
    """Score saved traces, with no server."""
    collect_garbage_less_often()
    from tracegrade_scorers.checks.registry import load_checks
    from tracegrade_scorers.config.loading import load_config
    from tracegrade_scorers.grading.grade import grade
    from tracegrade_scorers.grading.tasks import tasks_of
    from tracegrade_scorers.reading.assembly.assemble import read_runs
    from tracegrade_scorers.reading.files.read import read_traces

    settings = load_config(config)
    runs = read_runs(read_traces(files, progress=True), settings)
    groups = tasks_of(runs) if tasks else ([run] for run in runs)
    wanted = (group for group in groups if any(run.trace_id.startswith((trace or "").lower()) for run in group))
    with closing(load_checks(settings)) as checks:
        free = [check for check in checks if check.kind != "judge"]
        if judges := ", ".join(check.name for check in checks if check.kind == "judge"):
            print(f"tracegrade: 'score' pays for no judge, so these are not run: {printable(judges)}", file=sys.stderr)
        graded = (_checked(grade(group, settings), free, tasks) for group in wanted)
        printed = _print_records(graded) if json else _print_table(graded, "task" if tasks else "run")
    if not printed:
        where = ", ".join(map(str, files[:5]))
        if trace:
            raise TracegradeError(f"{where}: no run has a trace id that starts with {trace}")
        raise TracegradeError(f"{where}: no run found. A run is a trace with a model call or a tool call.")


def _checked(graded: "Graded", checks: "list[Check]", as_task: bool) -> "Graded":
    """A run outside any conversation is a task too."""
    levels = ("run", "task") if not graded.runs[0].session_id else ("task",) if as_task else ("run",)
    for check in checks:
        if check.level in levels and check.takes(graded):
            graded.scores.setdefault(check.name, check.score(graded))
    return graded


def _print_records(results: "Iterable[Graded]") -> int:
    import orjson

    from tracegrade_scorers.grading.record import run_record

    printed = 0
    for graded in results:
        sys.stdout.buffer.write(orjson.dumps(run_record(graded), option=orjson.OPT_APPEND_NEWLINE))
        printed += 1
    sys.stdout.buffer.flush()
    return printed


def _print_table(results: "Iterator[Graded]", noun: str) -> int:
    from rich.console import Console

    from tracegrade_scorers.reports.runs_table import RunsTable
    from tracegrade_scorers.reports.scores_table import ScoresTable
    from tracegrade_scorers.reports.steps_table import steps_table

    table, scores, last, in_sessions = RunsTable(noun), ScoresTable(), None, False
    for graded in results:
        table.add(graded)
        scores.add(graded)
        in_sessions = in_sessions or graded.runs[0].session_id is not None
        last = graded
    console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 160)
    if last and table.counts["runs"] == 1:
        console.print(steps_table(last), *scores.lines(), sep="\n")
    elif last:
        console.print(table, *scores.lines(), sep="\n")
        hint = " --tasks scores whole conversations." if in_sessions and noun == "run" else ""
        console.print(f"\n--trace ID shows one {noun}'s steps.{hint}", style="dim")
    return table.counts["runs"]

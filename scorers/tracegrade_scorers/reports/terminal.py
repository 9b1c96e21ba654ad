"""An evaluation on the terminal. The verdict comes last, where it is easiest to find."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.report_fields import CaseSummary, GateResult, ReportData
from tracegrade_scorers.reports import wording as say
from tracegrade_scorers.reports.eval_tables import tables
from tracegrade_scorers.reports.text_table import TextTable

_COLOURS = {"passed": "green", "failed": "red", "inconclusive": "yellow"}
_FAILURES_SHOWN = 6


def print_report(report: ReportData, console: Console, page: Path | None = None) -> None:
    title = " · ".join(filter(None, (report["suite"], report["agent"], say.scope(report))))
    console.print(_text(title, "bold"))
    print_tables(tables(report).values(), console)
    if failing := say.failing(report):
        shown = f", the worst {_FAILURES_SHOWN} of {len(failing)}" * (len(failing) > _FAILURES_SHOWN)
        _section(
            console,
            f"Failures{shown}",
            *(part for task in failing[:_FAILURES_SHOWN] for part in _failure(task, report)),
        )
    if report["gates"]:
        _section(console, "Gates", _gates(report["gates"]))
    console.print()
    print_verdict(report, console)
    if page:
        console.print(_text(f"Full report: {page}", "dim"), soft_wrap=True)


def print_tables(shown: Iterable[TextTable], console: Console) -> None:
    for table in shown:
        _section(console, table.title, _grid(_fitted(table, console.width - 2)))


def print_verdict(report: ReportData, console: Console) -> None:
    for note in report["notes"]:
        console.print(_text(note, "yellow"), soft_wrap=True)
    word = _text(say.headline(report).upper(), f"bold {_COLOURS[report['verdict']]}")
    console.print(Text.assemble(word, _text(f": {report['reason']}.")), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text, 400), style)


def _section(console: Console, title: str, *parts: RenderableType) -> None:
    console.print()
    console.print(_text(title, "bold cyan"))
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))


def _fitted(table: TextTable, width: int) -> TextTable:
    """A table that is too wide, as in a CI log, becomes a labelled line for each row."""
    columns = zip(table.header, *table.rows, strict=True) if table.header else ()
    if sum(max(map(len, column)) + 2 for column in columns) - 2 <= width:
        return table
    rows: list[tuple[str, ...]] = []
    for name, *cells in table.rows:
        facts = (f"{label.lower()} {cell}" for label, cell in zip(table.header[1:], cells, strict=True) if cell != "–")
        rows.append((one_line(name, 36), "; ".join(facts)))
    return TextTable(table.title, rows)


def _grid(table: TextTable) -> Grid:
    grid = Grid(box=None, show_header=bool(table.header), header_style="dim", pad_edge=False)
    for position, name in enumerate(table.header):
        grid.add_column(name, justify="right" if position else "left", overflow="fold")
    if not table.header:
        grid.add_column(style="dim", no_wrap=True, min_width=21 if table.title else 8)
        grid.add_column(overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid


def _failure(task: CaseSummary, report: ReportData) -> list[RenderableType]:
    commonest = task["failures"][0]
    counts = f"{task['successes']} of {task['runs']} succeed; shown: {say.failure_place(commonest, task)}"
    lines = _grid(TextTable("", list(say.failure_lines(commonest, report))))
    return [Text.assemble(_text(task["id"], "bold"), "  ", (counts, "red")), Padding(lines, (0, 0, 0, 2), expand=False)]


def _gates(gates: list[GateResult]) -> Grid:
    grid = Grid(box=None, show_header=False, pad_edge=False)
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for gate in gates:
        mark = Text("pass", "green") if gate["passed"] else Text("FAIL", "bold red")
        grid.add_row(mark, *map(_text, (gate["name"], *say.gate_figures(gate), gate["detail"] or "")))
    return grid

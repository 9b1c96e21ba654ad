"""One run, or two side by side, on the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracegrade._shared.formatting import counted
from tracegrade._shared.terminal import one_line, printable
from tracegrade_scorers.reports.runs.comparison import Cell, cells_of, compare_runs
from tracegrade_scorers.reports.runs.transcript import Step, Transcript
from tracegrade_scorers.reports.runs.wording import model_facts, run_facts, run_title, step_marks

_BRIEF = 240


def print_runs(console: Console, run: Transcript, other: Transcript | None, whole: bool = False) -> None:
    """`whole` adds the prompts and replies, and cuts no text."""
    runs = [run, other] if other else [run]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, expand=True, header_style="")
    table.add_column(width=1)
    for each in runs:
        colour = {True: "green", False: "red", None: ""}[each["passed"]]
        title = Text(one_line(run_title(each), 200), f"bold {colour}")
        heading = Text.assemble(title, "\n", each["trace_id"], "\n", (run_facts(each), "dim"))
        table.add_column(heading, overflow="fold", ratio=1)
    closing = [f"Why it failed: {reason}" for each in runs for reason in each["reasons"]]
    if other:
        comparison = compare_runs(run, other)
        for place, row in enumerate(comparison.rows):
            is_first = place == comparison.parts_at
            mark = Text(">", "bold yellow") if is_first else Text("*" if row.difference else "", "yellow")
            table.add_row(mark, *(_cell(cell, whole, is_first) for cell in (row.left, row.right)))
        closing += [comparison.sentence, *comparison.notes]
    else:
        for cell in cells_of(run):
            table.add_row("", _cell(cell, whole, False))
    console.print(table, "")
    for line in dict.fromkeys(closing):
        console.print(Text(one_line(line, 1000)), soft_wrap=True)


def _cell(cell: Cell | None, whole: bool, is_parting: bool) -> Text:
    if cell is None:
        return Text("–", "dim")

    def shown(text: str | None) -> str:
        return "(not recorded)" if text is None else printable(text) if whole else one_line(text, _BRIEF)

    lines = []
    for call in cell.model_calls:
        lines += [Text(f"model   {one_line(model_facts(call), 200)}", "dim"), *_remarks(call)]
        if whole:
            if earlier := call["earlier_messages"]:
                lines.append(Text(f"  ({counted(earlier, 'message')} as in the previous prompt)", "dim"))
            lines += (Text(f"  {shown(one['role'])}: {shown(one['text'])}") for one in call["prompt"])
            lines.append(Text(f"  reply: {shown(call['text'])}"))
    step, style = cell.step, "bold yellow" if is_parting else ""
    said = f"{one_line(step['name'], 100)} {shown(step.get('arguments'))}" if step["kind"] == "tool" else None
    lines.append(Text.assemble((f"{step['kind']:<8}", "dim"), (said or shown(step["text"] or ""), style)))
    if said and step.get("ok"):
        lines.append(Text.assemble(("result  ", "dim"), shown(step["text"])))
    return Text("\n").join([*lines, *_remarks(step)])


def _remarks(step: Step) -> list[Text]:
    marks, error = ", ".join(step_marks(step)), step.get("error")
    remark = f"◀ {marks}{': ' + one_line(error, _BRIEF) if error else ''}"
    signals = (Text(f"▲ {one_line(signal, 400)}", "yellow") for signal in step.get("signals", ()))
    return [*([Text(remark, "red" if step.get("ok") is False else "dim")] if marks else []), *signals]

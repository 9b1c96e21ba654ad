"""An evaluation as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Sequence

from tracegrade._shared.formatting import counted
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.report_fields import ReportData
from tracegrade_scorers.reports import what_broke
from tracegrade_scorers.reports import wording as say
from tracegrade_scorers.reports.eval_tables import tables

_MARKS = {"passed": "✅", "failed": "❌", "inconclusive": "⚠️"}
_FAILURES_SHOWN = 25
_CAUSES_SHOWN = 3
# Markup, and what GitHub would turn into a formula, a link or a mention.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LINKED = re.compile(r"(@|:(?=//)|www(?=\.))")


def markdown_report(report: ReportData) -> str:
    about = " · ".join(filter(None, (report["suite"], report["agent"], say.scope(report))))
    blocks = [f"## {_MARKS[report['verdict']]} {say.headline(report)}: {_plain(report['reason'])}", _plain(about)]
    blocks += (f"> {_plain(note)}" for note in (*report["notes"], *say.caveats(report)))
    if report["verdict"] != "passed":
        blocks.append(" ".join(map(_plain, what_broke.summary(report))))
        commonest = what_broke.causes(report)[:_CAUSES_SHOWN]
        blocks.append("\n".join(f"- {_plain(cause.extent)}: {_plain(cause.reason)}" for cause in commonest))
        if command := what_broke.rerun_command(report):
            blocks += ("To run it again:", f"    {one_line(command, 4000)}")
    if report["gates"]:
        rows = (
            ("✅" if g["passed"] else "❌", g["name"], *say.gate_figures(g), g["detail"] or "") for g in report["gates"]
        )
        blocks.append(_table(("", "Gate", "Value", "Needed", ""), rows))
    for table in tables(report).values():
        facts = (
            f"- **{_plain(row[0])}**: {_plain(row[1])}" if row[0] else f"  - {_plain(row[1])}" for row in table.rows
        )
        blocks += (f"### {table.title}", _table(table.header, table.rows) if table.header else "\n".join(facts))
    if failing := say.failing(report):
        blocks.append(f"<details><summary>Failures in {counted(len(failing), 'task')}, the worst first</summary>")
        for task in failing[:_FAILURES_SHOWN]:
            failure = task["failures"][0]
            counts = f"{task['successes']} of {task['runs']} succeed; shown: {say.failure_place(failure, task)}"
            lines = (_line(label, text) for label, text in say.failure_lines(failure, report))
            blocks += (f"**{_plain(task['id'])}**: {counts}", "\n".join(lines))
        blocks.append("</details>")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _line(label: str, text: str) -> str:
    if label == "page":
        return f"- page: <{text}>"
    if label == "open" and "`" not in text:
        return f"- open: `{one_line(text, 400)}`"
    return f"- {label or 'and'}: {_plain(text)}"


def _plain(text: str) -> str:
    return _LINKED.sub("\\1\u200b", _ACTIVE.sub(r"\\\g<0>", one_line(text, 400)))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_plain, row))} |" for row in (header, ["---"] * len(header), *rows))

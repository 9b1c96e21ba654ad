"""Writes an evaluation in every format."""

import json
import os
import sys
import tempfile
from pathlib import Path

from tracegrade._shared.atomic_files import write_atomically
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.gate.report_fields import ReportData
from tracegrade_scorers.reports.html import html_report
from tracegrade_scorers.reports.junit import junit_report
from tracegrade_scorers.reports.markdown import markdown_report
from tracegrade_scorers.reports.runs.examples import shown_runs
from tracegrade_scorers.reports.runs.transcript import Transcript


def prepare_folder(folder: Path, contents: str = "the report") -> None:
    """Fails before the runs, and not after them, if nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise TracegradeError(f"{folder}: cannot write {contents} there ({error.strerror})") from None


def write_reports(report: ReportData, folder: Path) -> dict[str, Transcript]:
    """Returns the runs that the page opens, which it takes from the folder."""
    prepare_folder(folder)
    shown = shown_runs(report, folder)
    for name, contents in (
        ("report.json", report_json(report)),
        ("junit.xml", junit_report(report)),
        ("report.md", markdown_report(report).encode()),
        ("report.html", html_report(report, shown).encode(errors="replace")),
    ):
        write_atomically(folder / name, contents)
    return shown


def report_json(report: ReportData) -> bytes:
    return json.dumps(report, ensure_ascii=False, indent=1, default=str).encode(errors="replace") + b"\n"


def add_to_step_summary(report: ReportData) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(markdown_report(report))
        except OSError as error:
            print(f"tracegrade: the step summary was not written: {error}", file=sys.stderr)

"""`tracegrade compare` for finished reports."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.finished_reports import load_report
from tracegrade_scorers.gate.variants import NamedReport, compare_variants
from tracegrade_scorers.reports.html import html_comparison
from tracegrade_scorers.reports.terminal import print_tables
from tracegrade_scorers.reports.variant_tables import variant_tables


def compare_reports(paths: Sequence[Path], as_json: bool, page: Path | None) -> int:
    """The exit code: 1 if a later report really succeeds less often than the first, 3 if one is inconclusive."""
    if len(paths) < 2 or len({path.resolve() for path in paths}) < len(paths):
        raise TracegradeError("give two or more different reports to compare")
    folders = [path if path.is_dir() else path.parent for path in paths]
    names = [str(path.parent if path.name == "report.json" and path.parent.name else path) for path in paths]
    reports = [NamedReport(*about) for about in zip(names, map(str, folders), map(load_report, paths), strict=True)]
    comparison = compare_variants(reports)
    if page:
        try:
            page.write_bytes(html_comparison(comparison).encode(errors="replace"))
        except OSError as error:
            raise TracegradeError(f"{page}: cannot be written ({error.strerror})") from None
    if as_json:
        print(json.dumps(comparison, indent=1))
    else:
        console = Console(width=None if sys.stdout.isatty() else 120)
        with console.capture() as screen:
            print_tables(variant_tables(comparison["variants"], comparison["disagreements"]).values(), console)
            for note in comparison["notes"]:
                console.print(Text(one_line(note, 400), "yellow"))
        print("\n".join(map(str.rstrip, screen.get().strip().splitlines())))
    if any(variant["success_difference"] == "worse" for variant in comparison["variants"]):
        return 1
    return 3 if any(named.report.partial or named.report.is_undecided for named in reports) else 0

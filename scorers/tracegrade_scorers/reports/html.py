"""An evaluation as one HTML page. Its charts are SVG and it has no script, so it opens anywhere."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from tracegrade._shared.formatting import duration, money
from tracegrade_scorers.gate.provenance import HIDDEN
from tracegrade_scorers.gate.report_fields import PathCount, ReportData, VariantComparison, tasks_in
from tracegrade_scorers.reports import what_broke
from tracegrade_scorers.reports import wording as say
from tracegrade_scorers.reports.eval_tables import tables
from tracegrade_scorers.reports.runs import comparison as run_comparison
from tracegrade_scorers.reports.runs import wording as run_wording
from tracegrade_scorers.reports.runs.examples import instructions_in
from tracegrade_scorers.reports.runs.transcript import Transcript
from tracegrade_scorers.reports.variant_tables import variant_chart, variant_tables

_PATHS_CHARTED = 10


def html_report(report: ReportData, runs: Mapping[str, Transcript] | None = None) -> str:
    """From JSON alone, so a stored report renders like a fresh one. `runs` are those that it opens, by trace id."""
    runs = runs or {}
    instructions = dict.fromkeys(text for run in runs.values() for text in instructions_in(run))
    return _template("report.html").render(
        runs=runs,
        instructions={text: number for number, text in enumerate(instructions, 1)},
        what_broke=what_broke,
        run_wording=run_wording,
        comparison=run_comparison,
        hidden=HIDDEN,
        links=True,
        report=report,
        tables=tables(report),
        say=say,
        money=money,
        duration=duration,
        cost_parts={"ideal": "ideal run", **say.WASTE_PARTS},
        paths=_commonest_paths(report),
    )


def html_comparison(comparison: VariantComparison) -> str:
    shown = variant_tables(comparison["variants"], comparison["disagreements"])
    return _template("comparison.html").render(comparison, tables=shown, links=False)


@cache
def _template(name: str) -> Template:
    loader = PackageLoader("tracegrade_scorers.reports")
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    return Environment(loader=loader, autoescape=True, **options).get_template(
        name, globals={"variant_chart": variant_chart}
    )


def _commonest_paths(report: ReportData) -> list[PathCount]:
    runs: Counter[tuple[str, ...]] = Counter()
    successes: Counter[tuple[str, ...]] = Counter()
    for task in tasks_in(report):
        for variant in task["paths"]:
            runs[tuple(variant["path"])] += variant["runs"]
            successes[tuple(variant["path"])] += variant["successes"]
    commonest = runs.most_common(_PATHS_CHARTED)
    return [{"path": list(path), "runs": count, "successes": successes[path]} for path, count in commonest]

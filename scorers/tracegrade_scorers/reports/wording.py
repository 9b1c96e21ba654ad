"""How an evaluation is worded, in every format."""

import json
import re
import shlex
from itertools import groupby

from tracegrade._shared import formatting
from tracegrade._shared.formatting import UNKNOWN, counted
from tracegrade_scorers.gate.report_fields import (
    DEFAULT_FOLDER,
    Call,
    CaseSummary,
    CostPart,
    FailureExample,
    GateResult,
    ReportData,
    tasks_in,
)
from tracegrade_scorers.gate.thresholds import GATES
from tracegrade_scorers.metrics import METRICS

WASTE_PARTS: dict[CostPart, str] = {
    "retry": "retries",
    "failed_tool": "failed tools",
    "redundant": "redundant calls",
    "carried": "carried context (estimated)",
}
HEADLINES = {"passed": "Passed", "failed": "Blocked", "inconclusive": "Inconclusive"}

_OUTCOME_MARKS = {True: "", False: " (failed)", None: " (pending)"}


def percent(share: float | None) -> str:
    """With its decimal even where that is 0, so that a rate lines up with its threshold."""
    text = formatting.percent(share)
    return text.replace("%", ".0%") if share and share < 1 and "." not in text else text


def number(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:,.{2 if abs(value) < 100 else 0}f}{unit}"


def interval(bounds: list[float] | None) -> str:
    return f"{bounds[0]:.0%}–{bounds[1]:.0%}" if bounds else ""


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def path(tools: list[str]) -> str:
    runs = ((tool, len(list(calls))) for tool, calls in groupby(tools))
    return " → ".join(tool if count == 1 else f"{tool} ×{count}" for tool, count in runs) or "(no tool)"


def call(action: Call) -> str:
    arguments = action.get("arguments")
    return (
        f"{action['tool']}({json.dumps(arguments, ensure_ascii=False, default=str)})" if arguments else action["tool"]
    )


def _briefly(action: Call) -> str:
    return whole if len(whole := call(action)) <= 80 else f"{action['tool']}(…)"


def headline(report: ReportData) -> str:
    if not report["gates"] and report["passed"]:
        return "Graded"
    return "Failed" if report["verdict"] == "failed" and not report["exit_code"] else HEADLINES[report["verdict"]]


def scope(report: ReportData) -> str:
    kinds = ((len(report["cases"]), "case"), (len(report["scenarios"]), "scenario"), (report["runs"], "run"))
    counts = ", ".join(counted(count, noun) for count, noun in kinds if count) or "no runs"
    return f"{counts} on {', '.join(models[:5])}" if (models := report.get("models")) else counts


def gate_figures(gate: GateResult) -> tuple[str, str]:
    """The value, and what it had to be."""
    name, value, limit = gate["name"], gate["value"], gate["threshold"]
    if name == "baseline" and value is not None:
        return p_value(value), f"p > {limit:g}"
    metric = GATES[name].metric if name in GATES else METRICS["success_rate"]  # mustPass
    sign = "≥" if metric.higher_is_better else "≤"

    def word(figure: float | None) -> str:
        if metric.unit == "number":
            return number(figure)
        return percent(figure) if metric.unit == "share" else formatting.figure(figure, metric.unit)

    if not gate["passed"] and value is not None and word(value) == word(limit):
        return f"{value:.8g}", f"{sign} {limit:.8g}"
    return word(value), f"{sign} {word(limit)}"


def gate_sentence(gate: GateResult) -> str:
    value, needed = gate_figures(gate)
    return f"{gate['name']} is {value}, and must be {needed}" + (f" ({gate['detail']})" if gate["detail"] else "")


def failure_place(failure: FailureExample, task: CaseSummary) -> str:
    """How many runs the example stands for, and where it goes wrong."""
    runs, identical = failure["runs"], failure.get("identical_runs", failure["runs"])
    failed = task["runs"] - task["successes"]
    if identical == failed:
        share = counted(failed, "run")
    elif identical == 1:
        share = f"only one of the {failed} failed runs" + f" ({runs} are similar)" * (runs > 1)
    else:
        share = f"{identical} of the {failed} failed runs"
        share = f"the commonest failure, {share}" if failure == task["failures"][0] else share
    places = (("turn", failure["turn"]), ("first wrong step", failure["first_wrong_step"]))
    return ", ".join([share, *(f"{name} {at}" for name, at in places if at)])


def failure_lines(failure: FailureExample, report: ReportData) -> list[tuple[str, str]]:
    """Labelled lines: why it failed, expected against actual, and how to open the run."""
    lines = [("" if position else "why", reason) for position, reason in enumerate(failure["reasons"][:4])]
    if failure["expected"] is not None:
        lines.append(("expected", path([_briefly(action) for action in failure["expected"]])))
    actual = [action["tool"] + _OUTCOME_MARKS[action.get("ok", True)] for action in failure["actual"]]
    lines.append(("actual", path(actual)))
    if failure["output"] and {"entity", "output", "checklist", "scorer"} & set(failure["kinds"]):
        lines.append(("answer", failure["output"]))
    if passing := failure.get("passing_run"):
        lines.append(("baseline" if passing["from_baseline"] else "passing", passing["difference"]))
    if command := diff_command(failure, report):
        lines.append(("open", command))
    if address := run_address(failure["trace_id"], report):
        lines.append(("page", address))
    return lines


def diff_command(failure: FailureExample, report: ReportData) -> str | None:
    """None where the runs were not saved."""
    folder = report.get("runs_folder")
    if folder is None or not failure["trace_id"]:
        return None
    return shlex.join(["tracegrade", "diff", failure["trace_id"], *(["--out", folder] * (folder != DEFAULT_FOLDER))])


def run_address(trace_id: str, report: ReportData) -> str | None:
    """A posted report may say anything, so only a web address is taken."""
    url = report.get("collector_url", "")
    is_usable = trace_id.isalnum() and re.fullmatch(r"https?://[\w.:/%~\[\]-]+", url)
    return f"{url}/runs/{trace_id}" if is_usable else None


def caveats(report: ReportData) -> list[str]:
    """Why the verdict may not be that of the commit."""
    said = ["Only a part of the suite was run."] * bool(report.get("narrowed"))
    return said + ["It ran on uncommitted changes."] * bool(report.get("uncommitted"))


def worst_first(tasks: list[CaseSummary]) -> list[CaseSummary]:
    return sorted(tasks, key=lambda task: (task["success_rate"], task["reliability"]))


def failing(report: ReportData) -> list[CaseSummary]:
    return worst_first([task for task in tasks_in(report) if task["failures"]])

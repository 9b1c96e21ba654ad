"""What broke in an evaluation, in words, and the command that runs it again."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracegrade._shared.formatting import counted
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.report_fields import CaseSummary, FailureExample, GateResult, ReportData, tasks_in
from tracegrade_scorers.gate.thresholds import GATES
from tracegrade_scorers.reports import wording as say

MOST_RERUN = 10
_NAMED = 4
_SUBJECTS = {
    "minAccuracy": "The share of runs that succeed",
    "minAccuracy (critical)": "The share of critical runs that succeed",
    "minReliability": "Reliability",
    "maxCostPerTask": "The cost of a task",
    "minScenarioSuccessRate": "The share of scenario runs that succeed",
    "maxHumanInterventionsPerScenario": "The number of human interventions in a scenario",
}


@dataclass
class Cause:
    """The runs whose first reason for failing is the same, in any case. The example is from the case with the most."""

    reason: str
    task: CaseSummary
    example: FailureExample
    runs: int = 0
    may_be_more: bool = False  # similar runs, of which the report has no details
    cases: list[str] = field(default_factory=list)

    @property
    def extent(self) -> str:
        names = ", ".join(one_line(case, 60) for case in self.cases[:_NAMED])
        more = f" and {len(self.cases) - _NAMED} more" * (len(self.cases) > _NAMED)
        lead = "At least " if self.may_be_more else "Only " if self.runs == 1 else ""
        return f"{lead}{counted(self.runs, 'run')} of {names}{more}"


def causes(report: ReportData) -> list[Cause]:
    """The commonest first."""
    found: dict[str, Cause] = {}
    failures = [(task, failure) for task in say.failing(report) for failure in task["failures"] if failure["reasons"]]
    for task, failure in sorted(failures, key=lambda pair: -_runs(pair[1])):
        cause = found.setdefault(failure["reasons"][0], Cause(failure["reasons"][0], task, failure))
        cause.runs += _runs(failure)
        cause.may_be_more |= _runs(failure) < failure["runs"]
        cause.cases += [task["id"]] * (task["id"] not in cause.cases)
    return sorted(found.values(), key=lambda cause: -cause.runs)


def _runs(failure: FailureExample) -> int:
    return failure.get("identical_runs", failure["runs"])


def summary(report: ReportData) -> Iterator[str]:
    """Whole sentences: how much failed, and which limits that breaks."""
    if failing := say.failing(report):
        failed = sum(task["runs"] - task["successes"] for task in failing)
        always = sum(not task["successes"] for task in failing)
        kinds = {"every time": always, "some of the time": len(failing) - always}
        told = " and ".join(f"{count} fail{'s' * (count == 1)} {when}" for when, count in kinds.items() if count)
        tasks = counted(len(tasks_in(report)), "task")
        yield f"{failed:,} of {counted(report['runs'], 'run')} failed. Of {tasks}, {told}."
    yield from (_broken(gate) for gate in report["gates"] if not gate["passed"])


def _broken(gate: GateResult) -> str:
    name, detail = gate["name"], gate["detail"]
    if name == "mustPass":
        return f"What must always pass did not: {detail}."
    if name == "baseline" and gate["value"] is not None:
        return f"It does worse than the baseline, by more than chance: {detail}."
    value, needed = say.gate_figures(gate)
    needed = needed.replace("≥", "at least").replace("≤", "at most")
    subject = _SUBJECTS.get(name, f"The figure for {name}" if name in GATES else name)
    return f"{subject} is {value}, and must be {needed}" + (f" ({detail})." if detail else ".")


def rerun_command(report: ReportData) -> str | None:
    """For the worst of the cases that failed; or for the whole eval, where none did or it was not a replay."""
    if not (words := report.get("command")):
        return None
    cases = [task["id"] for task in say.failing(report)[:MOST_RERUN]] if report["agent"] else []
    if not cases:
        return shlex.join(words)
    replaced = {at + offset for at, word in enumerate(words) if word in ("--case", "--tag") for offset in (0, 1)}
    kept = [word for at, word in enumerate(words) if at not in replaced]
    return shlex.join([*kept, *(word for case in cases for word in ("--case", case))])

"""The verdict, and the report that carries it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tracegrade._shared.formatting import counted
from tracegrade_scorers.gate.baseline import Baseline, compare
from tracegrade_scorers.gate.metrics import NO_MODEL_CALL, figures
from tracegrade_scorers.gate.provenance import git, has_uncommitted_changes
from tracegrade_scorers.gate.report_fields import GatedFigures, Heading, ReportData, Verdict
from tracegrade_scorers.gate.results import CaseResults
from tracegrade_scorers.gate.thresholds import GATES, GateLimits, gates

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
_UNDECIDED = {
    "outage": "the model provider was down",
    "unknown": "the judge or a scorer gave no verdict",
    "budget": "the budget stopped the agent",
    "unrecorded": "a request had no recording",
}


@dataclass(frozen=True)
class Report:
    """The result of an evaluation. `data` is the JSON report; `report["cases"]` reads from it."""

    data: ReportData

    @property
    def passed(self) -> bool:
        return self.data["passed"]

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self.data["metrics"])

    @property
    def exit_code(self) -> int:
        return self.data["exit_code"]

    def __getitem__(self, key: str) -> Any:
        return dict(self.data)[key]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Report {self.data['verdict']}: {self.data['reason']}>"


def heading(suite: str, agent: str | None) -> Heading:
    """What was evaluated, when, and at which commit."""
    branch = (
        os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME") or os.environ.get("CI_COMMIT_REF_NAME")
    )
    found = (git("rev-parse", "HEAD", "--abbrev-ref", "HEAD") or "").split()
    return {
        "suite": suite,
        "agent": agent,
        "started_at": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "commit": found[0] if found else os.environ.get("GITHUB_SHA"),
        "branch": branch or (found[1] if found and found[1] != "HEAD" else None),
        "uncommitted": has_uncommitted_changes(suite) if found else None,
    }


def conclude(
    about: Heading,
    results: Sequence[CaseResults],
    limits: GateLimits,
    baseline: Baseline | None,
    partial: str | None = None,
    notes: Sequence[str] = (),
) -> Report:
    body = _gated(results, limits, baseline)
    notes = list(notes)
    if body["runs"] and body["cost"]["unknown_reason"] == NO_MODEL_CALL:
        notes.append("No model call was traced, so the cost is unknown." + " It is not gated." * limits.defaulted)
    undecided = Counter(a.undecided for result in results for a in result.attempts if a.undecided)
    doubts = [f"{_UNDECIDED[cause]} in {count} of {body['runs']} runs" for cause, count in undecided.items()]
    failed = [gate["name"] for gate in body["gates"] if not gate["passed"]]
    certain = _failed_for_certain(results, limits, baseline) if failed and doubts else failed
    verdict: Verdict
    if (cassettes := about.get("cassettes")) and cassettes["misses"]:
        where = (
            f"in {undecided['unrecorded']} of {body['runs']} runs" if undecided["unrecorded"] else "outside the runs"
        )
        verdict, reason = "inconclusive", f"{_UNDECIDED['unrecorded']} {where}"
    elif partial and "mustPass" not in certain:
        verdict, reason = "inconclusive", f"the result is partial: {partial} after {counted(body['runs'], 'run')}"
    elif certain:
        verdict, reason = "failed", f"{', '.join(failed)} did not hold"
    elif failed:
        verdict, reason = "inconclusive", " and ".join(doubts) + ", enough to change the verdict"
    else:
        verdict, reason = "passed", "every gate holds" if body["gates"] else "no thresholds were given"
    if verdict != "inconclusive" or partial:
        notes += (f"{doubt.capitalize()}; they count as failures." for doubt in doubts)
    if verdict == "failed" and partial:
        notes.append(f"The result is partial: {partial}.")
    if verdict != "passed" and not limits.blocking:
        notes.append("blockDeployOnFailure is false, so the deploy is not blocked.")
    service, version = _release(results)
    data: ReportData = {
        "schema_version": 1,
        "passed": verdict == "passed",
        "verdict": verdict,
        "reason": reason,
        "exit_code": _EXIT_CODES[verdict] if limits.blocking else 0,
        "partial": partial is not None,
        "notes": notes,
        **about,
        "service": service,
        "version": version,
        **body,
    }
    return Report(data)


def _release(results: Sequence[CaseResults]) -> tuple[str | None, str | None]:
    """The service and version that the runs' spans name, where they agree."""
    attempts = [attempt for result in results for attempt in result.attempts]
    services = {one.service for one in attempts if one.service and not one.service.startswith("unknown_service")}
    versions = {one.version for one in attempts if one.version}
    return services.pop() if len(services) == 1 else None, versions.pop() if len(versions) == 1 else None


def _gated(results: Sequence[CaseResults], limits: GateLimits, baseline: Baseline | None) -> GatedFigures:
    body = figures(results)
    compared = compare(body, baseline) if baseline else None
    values = dict(limits.values)
    if limits.defaulted and body["cost"]["unknown_reason"] == NO_MODEL_CALL:
        values.pop("maxCostPerTask", None)
    return {"gates": list(gates(body, values, compared)), **body, "baseline": compared}


def _failed_for_certain(results: Sequence[CaseResults], limits: GateLimits, baseline: Baseline | None) -> list[str]:
    """The gates that still fail without the runs whose failure may not be the agent's fault."""
    decided = [replace(result, attempts=[a for a in result.attempts if not a.undecided]) for result in results]
    body = _gated(decided, limits, baseline)
    failed = [gate for gate in body["gates"] if not gate["passed"]]
    unpriced = body["runs"] and body["cost"]["unknown_reason"] not in (None, NO_MODEL_CALL)
    on_cost = {name for name, gate in GATES.items() if gate.metric.needs_prices}
    return [gate["name"] for gate in failed if gate["value"] is not None or (unpriced and gate["name"] in on_cost)]

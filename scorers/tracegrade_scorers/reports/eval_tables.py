"""The tables of an evaluation as plain text cells."""

from collections.abc import Iterator

from tracegrade._shared.formatting import counted, duration, money
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.gate.report_fields import (
    BaselineComparison,
    GroupSummary,
    NewPath,
    Rate,
    ReportData,
    tasks_in,
)
from tracegrade_scorers.gate.thresholds import SIGNIFICANCE
from tracegrade_scorers.model.signal import ANY_SIGNAL
from tracegrade_scorers.reports import wording as say
from tracegrade_scorers.reports.cassette_wording import spend_rows
from tracegrade_scorers.reports.text_table import TextTable
from tracegrade_scorers.reports.variant_tables import variant_tables
from tracegrade_scorers.reports.wording import WASTE_PARTS, number, percent

_LISTED = 8
_LINES = 5


def tables(report: ReportData) -> dict[str, TextTable]:
    """Those that have something to show."""
    every = {
        "baseline": TextTable(
            "Against the baseline", list(_baseline(report["baseline"])) if report["baseline"] else []
        ),
        "accuracy": TextTable("Accuracy", list(_accuracy(report))),
        "reliability": TextTable("Reliability", list(_reliability(report))),
        "cost": TextTable("Cost", list(_cost(report)) if report["runs"] else []),
        "cassettes": TextTable("Cassettes", list(spend_rows(report))),
        "signals": TextTable("Signals", list(_signals(report))),
        "real_tools": TextTable(
            "Tools that really ran",
            [(one["tool"], str(one["calls"])) for one in report.get("real_tools", ())],
            ("Tool", "Calls"),
        ),
        "scenarios": _scenarios(report),
        "scores": _scores(report),
        "by_model": _groups("By model", "Model", report["by_model"]),
        "by_tag": _groups("By tag", "Tag", report["by_tag"]),
        "by_steps": _groups("By expected path length", "Steps", report["by_expected_steps"]),
        **variant_tables(report.get("variants", []), report.get("disagreements", [])),
    }
    return {name: table for name, table in every.items() if table.rows}


def _rate(report: ReportData, name: Rate) -> str:
    return f"{percent(report['metrics'][name])} (95% interval {say.interval(report['intervals'][name])})"


def _some(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")


def _flagged(report: ReportData, flag: str) -> list[str]:
    return [one_line(task["id"], 40) for task in say.worst_first(tasks_in(report)) if flag in task["flags"]]


def _accuracy(report: ReportData) -> Iterator[tuple[str, ...]]:
    if report["cases"]:
        yield "Runs that succeed", _rate(report, "accuracy")
    if report["metrics"]["critical_accuracy"] is not None:
        yield "Critical cases", _rate(report, "critical_accuracy")
    if credit := [f"{part} {percent(share)}" for part, share in report["partial_credit"].items() if share is not None]:
        yield "Partial credit", ", ".join(credit)
    if (match := report.get("path_match")) and match["runs"]:
        yield "Path as expected", f"{percent(match['rate'])} of the {match['runs']} runs that have a reference"
    if hit := report["recovery"]:
        yield "After an injected fault", f"{percent(hit['success_rate'])} of {counted(hit['runs'], 'run')} succeed"


def _reliability(report: ReportData) -> Iterator[tuple[str, ...]]:
    metrics = report["metrics"]
    if report["cases"]:
        yield "Composite", _rate(report, "reliability")
    if any(case["runs"] > 1 for case in report["cases"]):
        yield "Path consistency", _rate(report, "path_consistency")
    for label, curve in (
        ("pass^k (all succeed)", report["pass_hat_k"]),
        ("pass@k (any succeeds)", report["pass_at_k"]),
    ):
        if len(curve) > 1:
            shown = [k for k in curve if len(curve) <= 5 or k in ("1", "2", "5", str(len(curve)))]
            yield label, ", ".join(f"{curve[k]:.3f} (k={k})" for k in shown)
    if metrics["p95_duration_ms"] is not None:
        yield "Duration, p95", duration(metrics["p95_duration_ms"])
    if report["runs"]:
        loops = f"{counted(metrics['loops'], 'loop')} in {counted(metrics['runs_with_loops'], 'run')}"
        yield (
            "Retries and loops",
            f"{number(metrics['retries_per_task'])} retries a task; " + (loops if metrics["loops"] else "no loops"),
        )
    if unreliable := _flagged(report, "unreliable"):
        yield "Success ≤ 90%", _some(unreliable)


def _cost(report: ReportData) -> Iterator[tuple[str, ...]]:
    cost = report["cost"]
    if cost["total"] is None:
        yield "Per task", f"unknown for {cost['unpriced_runs']} of {report['runs']} runs: {cost['unknown_reason']}"
        if cost["estimate"] is not None:
            yield "Estimate", f"about {money(cost['estimate'])} a task"
    else:
        yield "Per task", f"{money(cost['total'])} (input {money(cost['input'])}, output {money(cost['output'])})"
        if cost["cases"] and cost["scenarios"]:
            yield "By kind", f"{money(cost['cases']['total'])} a case, {money(cost['scenarios']['total'])} a scenario"
        if cost["ratio"] is None:
            yield "Against the ideal run", "all of the cost is waste" if cost["waste"] else "unknown"
        else:
            yield "Against the ideal run", f"{number(cost['ratio'], '×')} its {money(cost['ideal'])}"
        if waste := [f"{label} {money(cost[part])}" for part, label in WASTE_PARTS.items() if cost[part]]:
            yield "Waste", ", ".join(waste)
        yield "Per success", money(report["metrics"]["cost_per_success"])
        yield "10,000 tasks", money(cost["per_10000_tasks"])
        yield "These runs", money(cost["spent"])
    if wasteful := _flagged(report, "over_3x"):
        yield "Over 3× the ideal", f"{_some(wasteful)}: a design problem, not a model problem"
    if judge := report.get("judge"):
        yield (
            "Judge, apart",
            f"{money(judge['cost'])} for {counted(judge['calls'], 'call')}, {judge['cached']} cached",
        )


def _signals(report: ReportData) -> Iterator[tuple[str, ...]]:
    signals = {name: found for name, found in report.get("signals", {}).items() if name != ANY_SIGNAL}
    for name, found in signals.items():
        if found["runs"]:
            where = f"{counted(found['runs'], 'run')} of {_some([one_line(case, 40) for case in found['cases']])}"
            yield name, f"{where}. One example: {one_line(found['evidence'] or '', 300)}"
    if unchecked := [name for name, found in signals.items() if found["unchecked_runs"]]:
        yield "Not checked in every run", ", ".join(unchecked)


def _first_few(label: str, lines: list[str]) -> Iterator[tuple[str, ...]]:
    for position, line in enumerate(lines[:_LINES]):
        yield "" if position else f"{label} ({len(lines)})", line


def _baseline(baseline: BaselineComparison) -> Iterator[tuple[str, ...]]:
    if baseline["regression"]:
        meaning = f"a real fall ({say.p_value(baseline['p_value'])})"
    elif baseline["p_value_of_rise"] <= SIGNIFICANCE:
        meaning = f"a real rise ({say.p_value(baseline['p_value_of_rise'])})"
    else:
        meaning = f"no significant fall ({say.p_value(baseline['p_value'])})"
    rate, cost, loops = baseline["success_rate"], baseline["cost_per_task"], baseline["loops"]
    yield "Success", f"{percent(rate['before'])} → {percent(rate['after'])}: {meaning}"
    change = "" if cost["change"] is None else f" ({cost['change']:+.1%})"
    yield "Cost per task", f"{money(cost['before'])} → {money(cost['after'])}{change}"
    if (time := baseline.get("duration_ms")) and time["change"] is not None:
        chance = "" if time["p_value"] is None else f", {say.p_value(time['p_value'])}"
        yield "Duration", f"{duration(time['before'])} → {duration(time['after'])} ({time['change']:+.1%}{chance})"
    if loops["before"] or loops["after"]:
        yield "Loops", f"{loops['before']} → {loops['after']}"
    worse = [f"{one['before']:.0%} → {one['after']:.0%} {one_line(one['id'], 60)}" for one in baseline["worse"]]
    yield from _first_few("Worse", worse)
    takers: dict[str, list[NewPath]] = {}
    for variant in baseline["new_paths"]:
        takers.setdefault(say.path(variant["path"]), []).append(variant)
    runs = {path: sum(variant["runs"] for variant in variants) for path, variants in takers.items()}
    new = [
        f"{counted(runs[path], 'run')} of {counted(len(takers[path]), 'task')}: {path}"
        for path in sorted(runs, key=lambda path: -runs[path])
    ]
    yield from _first_few("New paths", new)
    if baseline["not_compared"]:
        yield "New or edited", _some(baseline["not_compared"])


def _scenarios(report: ReportData) -> TextTable:
    rows: list[tuple[str, ...]] = []
    for one in report["scenarios"]:
        point = ", ".join(f"{name} {at}" for name, at in (one["failure_point"] or {}).items() if at)
        human = f" (human {duration(one['human_baseline_ms'])})" if one["human_baseline_ms"] else ""
        shares = ("–" if share is None else percent(share) for share in (one["quality_score"], one["token_efficiency"]))
        figures = (number(one["human_interventions"]), *shares, duration(one["duration_ms"]) + human, point or "–")
        rows.append((one["id"], f"{one['successes']}/{one['runs']}", *figures))
    header = ("Scenario", "Success", "Interventions", "Quality", "Token efficiency", "Time", "Fails at")
    return TextTable("Scenarios" + (f": {_rate(report, 'scenario_success_rate')}" if rows else ""), rows, header)


def _scores(report: ReportData) -> TextTable:
    # An eval has no reviews to hold a judge against. `tracegrade judge check` does that.
    titles = {name: f"{name} (a judge, not checked here)" for name in report.get("judges", ())}
    rows: list[tuple[str, ...]] = [
        (
            *(titles.get(name, name), number(one["mean"])),
            *("–" if one["pass_rate"] is None else percent(one["pass_rate"]), str(one["errors"])),
        )
        for name, one in report["scores"].items()
    ]
    return TextTable("Your scorers", rows, ("Scorer", "Mean", "Passed", "Errors"))


def _groups(title: str, noun: str, groups: dict[str, GroupSummary]) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            *(name, str(one["tasks"]), percent(one["success_rate"]), say.interval(one["success_interval"])),
            *(percent(one["reliability"]), str(one["loops"]), money(one["cost_per_task"])),
        )
        for name, one in groups.items()
    ]
    header = (noun, "Tasks", "Success", "95% interval", "Reliability", "Loops", "Cost")
    return TextTable(title, rows if len(rows) > 1 else [], header)

"""What an eval would cost and how long it would take, found out as cheaply as possible."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.finished_reports import FinishedReport, load_report
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.gate.report_fields import Estimate, EstimateSource
from tracegrade_scorers.replay.cassettes.files import Iteration
from tracegrade_scorers.replay.session import Options, cassette_folder, empty_results, replay
from tracegrade_scorers.statistics.formulas import mean, total
from tracegrade_scorers.suite.loading import Suite
from tracegrade_scorers.suite.model import Thresholds


class _OneRun(NamedTuple):
    usd: float | None
    duration_ms: float | None
    source: EstimateSource


def estimate(agent: object, suite: Suite, config: Config, options: Options, last_report: Path) -> Estimate:
    """Each case's figures come from its cassette, or else from the last report, or else from playing it once."""
    mode = options.cassettes
    fingerprints = {task.id: empty_results(task).fingerprint for task in suite.tasks}
    each = {
        case: _OneRun(
            mean(one.usd for one in runs.values()), mean(one.duration_ms for one in runs.values()), "cassettes"
        )
        for case, runs in _recorded(suite, options).items()
    }
    for source in (last_report, options.baseline):
        if source and (report := _report_on(source, options.model)):
            current = {task.id for task in report.tasks if task.fingerprint == fingerprints.get(task.id, "")}
            each = {case: run for case, run in _figures(report, "report").items() if case in current} | each
    paid: float | None = 0.0
    # The live pass comes first, or the agent's module would keep the stand-in key of the offline one.
    if not mode.offline and (unknown := fingerprints.keys() - each.keys()):
        played = _one_pass(agent, suite, config, replace(options, cassettes=replace(mode, prune=False)), unknown)
        each |= _figures(load_report(played.data), "one_pass")
        paid = played["spend"]["usd"]
    free = dict.fromkeys(fingerprints, options.iterations if mode.offline else 0)
    replay_ms = start_ms = 0.0
    folder = cassette_folder(suite, options)
    recorded = {case: found for case in fingerprints if folder and (found := folder.iterations_within_reach(case))}
    if recorded and not mode.refresh:  # only the agent itself can tell whether its requests still fit
        offline = replace(options, cassettes=replace(mode, offline=True, prune=False))
        played = _one_pass(agent, suite, config, offline, recorded)
        # The first pass also loads the agent, which an eval does once and not for every run.
        warm_ms = _one_pass(agent, suite, config, offline, recorded)["duration_ms"]
        replay_ms, start_ms = warm_ms / len(recorded), max(0.0, played["duration_ms"] - warm_ms)
        for case in recorded.keys() - {miss["case"] for miss in played["cassettes"]["misses"]}:
            free[case] = max(free[case], sum(number <= options.iterations for number in recorded[case]))
    runs = [each.get(case, _OneRun(None, None, "nothing")) for case in fingerprints]
    live = [options.iterations - count for count in free.values()]
    waiting = _weighted([run.duration_ms for run in runs], live)
    longest = max((run.duration_ms or 0.0 for run, count in zip(runs, live, strict=True) if count), default=0.0)
    replaying = start_ms + replay_ms * sum(free.values())
    return {
        "runs": len(runs) * options.iterations,
        "live_runs": sum(live),
        "usd": _weighted([run.usd for run in runs], live),
        "usd_without_cassettes": _weighted([run.usd for run in runs], [options.iterations] * len(runs)),
        "duration_ms": None if waiting is None else max(waiting / options.concurrency, longest) + replaying,
        "concurrency": options.concurrency,
        "sources": dict(Counter(run.source for run in runs)),
        "paid_usd": paid,
    }


def _recorded(suite: Suite, options: Options) -> dict[str, dict[int, Iteration]]:
    """The iterations that were played to their end, by case."""
    folder = cassette_folder(suite, options)
    found = {task.id: folder.iterations_of(task.id) for task in suite.tasks} if folder else {}
    whole = {case: {key: one for key, one in runs.items() if one.duration_ms} for case, runs in found.items()}
    return {case: runs for case, runs in whole.items() if runs}


def _report_on(source: object, model: str | None) -> FinishedReport | None:
    """A report that is missing, unreadable or about another model is no reason not to estimate."""
    try:
        report = load_report(source) if isinstance(source, Path | dict) else None
    except TracegradeError:
        return None
    is_fit = report and not (report.cassettes and report.cassettes.misses) and (not model or model in report.models)
    return report if is_fit else None


def _figures(report: FinishedReport, source: EstimateSource) -> dict[str, _OneRun]:
    """The judges' cost is known only for the whole eval, and is spread evenly over its runs."""
    judged = report.judge.cost if report.judge else 0.0
    share = judged and judged / sum(task.runs for task in report.tasks)
    return {task.id: _OneRun(total([task.cost.total, share]), task.duration_ms, source) for task in report.tasks}


def _one_pass(agent: object, suite: Suite, config: Config, options: Options, cases: Iterable[str]) -> Report:
    wanted = set(cases)
    part = replace(
        suite, tasks=[task for task in suite.tasks if task.id in wanted], thresholds=Thresholds(), narrowed=True
    )
    report = replay(agent, part, config, replace(options, iterations=1, baseline=None, adaptive=False))
    failures = (failure for task in (*report["cases"], *report["scenarios"]) for failure in task["failures"])
    outage = next((failure["reasons"][0] for failure in failures if "outage" in failure["kinds"]), None)
    if cause := report["reason"] if report["partial"] else outage:
        raise TracegradeError(f"there is no estimate, since {cause}")
    return report


def _weighted(amounts: Sequence[float | None], counts: Sequence[int]) -> float | None:
    return total(amount and amount * count for amount, count in zip(amounts, counts, strict=True) if count)

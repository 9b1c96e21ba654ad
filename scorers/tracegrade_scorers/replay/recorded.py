"""The report over labelled runs that were made elsewhere."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.baseline import load_baseline
from tracegrade_scorers.gate.report import Report, conclude, heading
from tracegrade_scorers.gate.results import Attempt, CaseResults, Failure, Miss, attempt_of
from tracegrade_scorers.gate.thresholds import GateLimits, limits_for
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.replay.expectations import check_path
from tracegrade_scorers.replay.run_keeper import RunKeeper, baseline_folder, keeping_runs
from tracegrade_scorers.statistics.formulas import mean
from tracegrade_scorers.suite.model import Expectations, ExpectedAction, Thresholds


def grade_recorded(
    files: Sequence[Path],
    config: Config,
    thresholds: Thresholds | None,
    baseline: Path | None,
    progress: bool = False,
    out: Path | None = None,
) -> Report:
    """The file's own label decides success. How the path matches the expected actions is reported beside it."""
    with keeping_runs(out, config) as keeper:
        report = _grade(files, config, thresholds, baseline, progress, keeper)
        if keeper:
            keeper.finish(report.data, baseline_folder(baseline))
    return report


def _grade(
    files: Sequence[Path],
    config: Config,
    thresholds: Thresholds | None,
    baseline: Path | None,
    progress: bool,
    keeper: RunKeeper | None,
) -> Report:
    about = heading(", ".join(file.name for file in files), None)
    results: dict[str, CaseResults] = {}
    unlabelled = 0
    unread: dict[str, Trace] = {}

    def traces() -> Iterator[Trace]:
        for trace in read_traces(files, progress):
            if trace.spans:
                unread[trace.spans[0].trace_id] = trace
            yield trace

    for run in read_runs(traces(), config):
        trace = unread.pop(run.trace_id, Trace())
        if (label := run.label) is None:
            unlabelled += 1
            continue
        result = results.setdefault(
            label.task_id, CaseResults(label.task_id, expected_steps=len(label.expected_actions) or None)
        )
        graded = grade([run], config)
        result.attempts.append(_attempt(graded, label))
        if keeper:
            keeper.keep(result.id, len(result.attempts), result.attempts[-1], graded, [trace])
    if not results:
        raise TracegradeError(
            f"{about['suite']}: no run has a label that says whether it succeeded. --recorded reads tau-bench and "
            "tau2-bench results, Inspect logs and labelled transcripts; 'tracegrade score' reads any trace."
        )
    tasks = list(results.values())
    matches = [a.credit["order"] == 1 for result in tasks for a in result.attempts if a.credit]
    about["path_match"] = {"runs": len(matches), "matched": sum(matches), "rate": mean(matches)}
    limits = limits_for(thresholds, tasks) if thresholds else GateLimits({})
    notes = [f"{unlabelled} runs have no label and are left out."] if unlabelled else []
    return conclude(about, tasks, limits, load_baseline(baseline, tasks) if baseline else None, notes=notes)


def _attempt(graded: Graded, label: Label) -> Attempt:
    attempt, run = attempt_of(graded, bool(label.success)), graded.runs[0]
    misses: list[Miss] = []
    if label.expected_actions:
        wanted = [ExpectedAction.model_construct(**action) for action in label.expected_actions]
        misses, attempt.credit = check_path(Expectations.model_construct(expected_actions=wanted), run.actions)
    if not attempt.success:
        said = Miss("label", "it has no verdict" if label.success is None else "labelled as a failure")
        attempt.failure = Failure([*misses, said], run.input, run.output, label.expected_actions or None, run.actions)
    return attempt
